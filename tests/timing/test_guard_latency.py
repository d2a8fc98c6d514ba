"""Upper bounds on the time from a limit to the guard's interrupt."""

import sys
from contextlib import ExitStack

import pytest

from celery_timeout_agent.guard.deadlines import NEAR_SECONDS
from celery_timeout_agent.probe.linux import read_scheduler_times
from tests.integration.guard.support import (
    ENDLESS_SCENARIOS,
    HARD_TIMEOUT,
    SOFT_TIMEOUT,
    TASKS_FILE,
    warm_up,
)
from tools.harness.environments import get_interpreter
from tools.harness.guard_worker import GuardWorker

pytestmark = pytest.mark.slow

LIMIT_SECONDS = 0.1
GRACE_SECONDS = 0.2
MAX_CPU_DELAY_SECONDS = 0.1
MAX_WALL_DELAY_SECONDS = 2


@pytest.fixture(scope="module")
def workers(tmp_path_factory):
    """Workers by name, started concurrently."""
    options_by_name = {
        "installed": {"python": sys.executable, "guard_options": {"grace": GRACE_SECONDS}},
        "default grace": {"python": sys.executable},
        "python-3.12": {"python": get_interpreter("python-3.12")},
    }
    with ExitStack() as stack:
        workers = {
            name: stack.enter_context(
                GuardWorker(TASKS_FILE, tmp_path_factory.mktemp("guard"), **options)
            )
            for name, options in options_by_name.items()
        }
        for worker in workers.values():
            warm_up(worker)
        yield workers


def run_and_measure(worker, label, name, *args, **limits):
    """Return the task, and the seconds until its event `label` less the worker's CPU waits."""
    waiting_before = read_scheduler_times(worker.process.pid).waiting
    task = worker.run_task(name, *args, **limits)
    seconds = task.measure_seconds_until(label)
    return task, seconds - (read_scheduler_times(worker.process.pid).waiting - waiting_before)


@pytest.mark.parametrize("workload", ["sleep", "loop", "regex", "result"])
def test_soft_limit_latency(workers, workload):
    task, seconds = run_and_measure(
        workers["installed"], "soft", "catch_soft_limit", workload, soft_time_limit=LIMIT_SECONDS
    )
    assert seconds < LIMIT_SECONDS + MAX_WALL_DELAY_SECONDS
    assert task.measure_cpu_seconds("start", "soft") < LIMIT_SECONDS + MAX_CPU_DELAY_SECONDS


@pytest.mark.parametrize(
    ("interpreter", "name", "workload"),
    [
        *(("installed", *scenario) for scenario in ENDLESS_SCENARIOS),
        *(
            ("python-3.12", "run_workload", workload)
            for workload in ("loop", "empty loop", "regex")
        ),
    ],
)
def test_hard_limit_latency(workers, interpreter, name, workload):
    task = workers[interpreter].run_task(name, workload, time_limit=LIMIT_SECONDS)
    assert task.outcome == HARD_TIMEOUT
    assert task.measure_cpu_seconds("start", "end") < LIMIT_SECONDS + MAX_CPU_DELAY_SECONDS


@pytest.mark.parametrize("workload", ["sleep", "loop", "regex"])
@pytest.mark.parametrize("limit", [0.02, NEAR_SECONDS + 0.01], ids=["near", "far"])
def test_latency_when_watchdog_is_idle(workers, limit, workload):
    """The shorter limit wakes the watchdog. The longer one gets its timer at a heartbeat."""
    worker = workers["installed"]
    worker.run_task("run_workload", "short sleep")
    task, seconds = run_and_measure(worker, "end", "run_workload", workload, time_limit=limit)
    assert seconds < limit + MAX_WALL_DELAY_SECONDS
    assert task.measure_cpu_seconds("start", "end") < limit + MAX_CPU_DELAY_SECONDS


@pytest.mark.parametrize("workload", ["sleep", "queue", "event", "result"])
def test_ordinary_wait_is_interrupted_without_deferral(workers, workload):
    task, seconds = run_and_measure(
        workers["installed"], "end", "run_workload", workload, soft_time_limit=0.05
    )
    assert task.outcome == SOFT_TIMEOUT
    assert seconds < 0.5  # A deferred interrupt comes 0.5 s after the limit.


@pytest.mark.parametrize("workload", ["sleep", "loop"])
@pytest.mark.parametrize(
    ("name", "workload_count", "label"),
    [
        ("swallow_with_bare_except", 2, "end"),
        ("swallow_forever", 1, "reporting"),
        ("suppress_forever", 1, "reporting"),
    ],
)
def test_latency_after_grace(workers, name, workload_count, label, workload):
    _, seconds = run_and_measure(
        workers["installed"], label, name, *[workload] * workload_count, time_limit=LIMIT_SECONDS
    )
    assert seconds < LIMIT_SECONDS + GRACE_SECONDS + MAX_WALL_DELAY_SECONDS


def test_latency_after_default_grace(workers):
    task = workers["default grace"].run_task(
        "swallow_with_bare_except", "loop", "loop", time_limit=LIMIT_SECONDS
    )
    assert task.measure_cpu_seconds("swallowed", "end") < 1 + MAX_CPU_DELAY_SECONDS


def test_child_loop_latency(workers):
    worker = workers["installed"]
    task = worker.run_task("loop_in_child", "spawn", 300, time_limit=LIMIT_SECONDS)
    assert task.measure_cpu_seconds("start", "child ended") < LIMIT_SECONDS + MAX_CPU_DELAY_SECONDS
