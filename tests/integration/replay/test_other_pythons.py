"""Lines are recorded from Python 3.12 on. An older worker's run replays from its stacks."""

import pytest

from tests.integration.replay import scenarios
from tests.integration.replay.scenarios import EXPECTED_PATHS, assert_path
from tools.harness.environments import get_interpreter

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("environment", ["python-3.12", "python-3.13", "celery-5.6"])
def test_exception_paths_are_the_same(environment):
    outcome = scenarios.record_tasks(EXPECTED_PATHS, str(get_interpreter(environment)))
    replay = scenarios.build_replay(outcome)
    for name, expected_path in EXPECTED_PATHS.items():
        assert_path(replay, name, expected_path)


def test_python_3_11_reaches_the_handler_without_recorded_lines():
    names = ["catch_by_alias", "skip_every_handler", "span_several_lines"]
    outcome = scenarios.record_tasks(names, str(get_interpreter("celery-5.2")))
    assert outcome.attempts[0].lines == []
    expected_path = [("raise", "time.sleep"), ("catch", "except"), ("drop", "except"), ("end", "")]
    replay = scenarios.build_replay(outcome)
    assert_path(replay, "catch_by_alias", expected_path)
    for name, expected_kinds in [
        ("skip_every_handler", ["skip"] * 3),
        ("span_several_lines", ["skip", "catch"]),
    ]:
        kinds = [step["kind"] for step in scenarios.list_steps(replay, name)]
        assert [kind for kind in kinds if kind in ("skip", "catch")] == expected_kinds
