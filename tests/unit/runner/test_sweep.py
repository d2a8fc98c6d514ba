import pytest

from lab.report import Outcome
from lab.runner.batch import plan_sweep
from lab.runner.config import RunConfig, Worker
from lab.runner.targets import resolve_target
from tools.site.recordings import load_outcome


def plan_calls(outcome, count):
    config = RunConfig(target=resolve_target(outcome.target), workers={"worker": Worker()})
    return [sweep_config.call for sweep_config in plan_sweep(config, outcome, count)]


def test_hard_limits_are_spread_over_the_body():
    calls = plan_calls(load_outcome("soft-limit", "gevent"), 3)
    assert [call.time_limit for call in calls] == pytest.approx([0.5, 1.5, 2.5], abs=0.05)
    assert {call.soft_time_limit for call in calls} == {None}


def test_soft_limits_are_swept_where_they_are_enforced():
    calls = plan_calls(load_outcome("soft-limit", "prefork"), 2)
    assert [call.soft_time_limit for call in calls] == pytest.approx([0.25, 0.75], abs=0.05)
    assert {call.time_limit for call in calls} == {None}


def test_task_that_never_started_is_not_swept():
    record = load_outcome("sleep", "gevent").record
    assert plan_calls(Outcome({**record, "events": []}), 3) == []
