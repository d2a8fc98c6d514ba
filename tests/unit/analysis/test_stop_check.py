"""Each reason for which `assert_stops` fails."""

import pytest

from lab.analysis.stop_check import describe_stop_failure
from tests.unit.model.record_builder import RecordBuilder
from tools.site.recordings import load_outcome


@pytest.fixture
def record():
    return RecordBuilder()


@pytest.mark.parametrize(
    ("case", "column"),
    [("sleep", "gevent"), ("cpu-loop", "prefork"), ("soft-then-hard", "prefork")],
)
def test_recorded_task_that_a_limit_stops_passes(case, column):
    assert describe_stop_failure(load_outcome(case, column), 1.9) is None


@pytest.mark.parametrize(
    ("within", "failure"),
    [
        (1.25, None),
        (1.24, "the task was still working after 1.25 s, and had to stop within 1.24 s."),
    ],
)
def test_duration_counts_from_the_start_of_the_body(record, within, failure):
    record.start_task(at=10).time_out(11.25)
    assert describe_stop_failure(record.build(), within) == failure


@pytest.mark.parametrize(("child_ended_at", "seconds"), [(3, "3.00"), (None, "4.00")])
def test_running_child_counts_as_work(record, child_ended_at, seconds):
    record.start_task().spawn(0, child_ended_at).time_out(1)
    failure = f"the task was still working after {seconds} s, and had to stop within 2 s."
    assert describe_stop_failure(record.build(ended_at=4), 2) == failure


def test_cut_off_task_fails_even_within_the_bound(record):
    record.start_task()
    failure = "the task was still working after 1.50 s, and had to stop within 2 s."
    assert describe_stop_failure(record.build(ended_at=1.5, cut_off="Cut off."), 2) == failure


def test_overloaded_run_fails(record):
    record.start_task().time_out(1)
    record.add_stall(0, 0.5)
    assert describe_stop_failure(record.build(), 2).startswith(
        "the run was inconclusive. The machine was overloaded: it stalled for 0.5 s."
    )


def test_task_that_never_starts_fails(record):
    record.send_task()
    assert describe_stop_failure(record.build(), 2) == "the run was inconclusive. No task started."


def test_crash_fails(record):
    record.start_task().end(0.1, "builtins.KeyError").close(0.1)
    failure = "no limit stopped the task. fetch crashed, and not from a limit: KeyError"
    assert describe_stop_failure(record.build(), 2) == failure


def test_unreached_limit_fails(record):
    record.start_task().succeed(0.5)
    failure = describe_stop_failure(record.build(), 2)
    assert failure.startswith("no limit stopped the task. The limit was never reached")


def test_unreached_limit_fails_beside_a_finding(record):
    record.start_task(soft=0.9).succeed(0.5)
    failure = "no limit stopped the task. It ended before its limit."
    assert describe_stop_failure(record.build(), 2) == failure


def test_task_that_finishes_past_its_limit_fails(record):
    record.start_task().end(1.5).report_limit(1.5)
    failure = "no limit stopped the task: it ran to its end."
    assert describe_stop_failure(record.build(), 2) == failure


def test_swallowed_timeout_fails(record):
    record.start_task().interrupt(1).drop(1).succeed(1.01)
    assert describe_stop_failure(record.build(), 2) == "the task swallowed its timeout."
