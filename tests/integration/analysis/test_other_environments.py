"""`python=` runs the probe in an interpreter where the lab is not installed."""

import pytest

from lab import cases
from tests.integration.analysis.reference_cases import run_cases
from tests.integration.analysis.scenarios import (
    FAULTY,
    assert_finding_location,
    make_worker,
    run_batches,
)
from tools.harness import ROOT, environments
from tools.site import recordings

pytestmark = pytest.mark.slow

# For each task, the kind of its finding and the function that it names if it is not the task's.
PORTABLE_FAULTS = {
    "nested_bare_except": ("timeout-swallowed", "look_up"),
    "in_context_manager": ("timeout-swallowed", "log_and_suppress"),
    "swallowed_retry": ("retry-swallowed", None),
    "slow_finally": ("outlived-limit", None),
    "shell": ("outlived-limit", None),
}
GEVENT_FAULTS = {
    "own_timer_lost": ("foreign-timeout", None),
    "child_greenlet": ("outlived-limit", None),
}
BLOCKING_FAULTS = {"holds_the_gil": ("loop-blocked", None)}


@pytest.fixture(params=["celery-5.2", "python-3.13"])
def python(request):
    return str(environments.get_interpreter(request.param))


@pytest.mark.parametrize("pool", ["gevent", "prefork"])
def test_core_cases_end_as_recorded(python, pool):
    for name, outcome in run_cases(cases.CORE, pool, python).items():
        recorded = recordings.load_outcome(name, pool)
        for attribute in "state", "exception", "finished", "effects":
            assert getattr(outcome, attribute) == getattr(recorded, attribute), (name, attribute)
        # Each case stores its result a whole number of seconds after its timer starts.
        elapsed = outcome.main.writes[0].at - outcome.main.attempts[0].sent_at
        assert elapsed > int(recorded.result_after + 0.1) - 0.15, name


@pytest.mark.parametrize(
    ("pool", "batches"),
    [
        ("gevent", [PORTABLE_FAULTS | GEVENT_FAULTS, BLOCKING_FAULTS]),
        ("prefork", [PORTABLE_FAULTS]),
    ],
)
def test_faults_are_reported_at_their_lines(monkeypatch, python, pool, batches):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "agent"))  # faulty.py imports the task helpers.
    outcome = run_batches(FAULTY, make_worker(pool, len(batches[0])), *batches, python=python)
    for faults in batches:
        for task_name, (kind, function) in faults.items():
            assert_finding_location(outcome, task_name, kind, function)
