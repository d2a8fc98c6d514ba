"""Scenarios that need a worker of their own: its options, its pool, its start and its shutdown."""

import pytest

from tests.integration.guard.support import (
    ERRBACKS,
    HARD_TIMEOUT,
    LIMIT_SECONDS,
    SOFT_TIMEOUT,
    TASKS_FILE,
    UNREACHED_SECONDS,
    get_expected_reporting_labels,
    wait_for_reporting_labels,
)
from tools.harness.environments import get_interpreter
from tools.harness.guard_worker import WAIT_TIMEOUT_SECONDS, GuardWorker


@pytest.mark.parametrize(
    ("flags", "celery_config"),
    [
        (["--soft-time-limit", "0.1", "--time-limit", "0.2"], {}),
        ([], {"task_soft_time_limit": 0.1, "task_time_limit": 0.2}),
    ],
    ids=["flags", "configuration"],
)
def test_worker_limits_apply_with_default_grace(tmp_path, flags, celery_config):
    with GuardWorker(TASKS_FILE, tmp_path, *flags, celery_config=celery_config) as worker:
        task = worker.run_task("run_workload", "sleep", time_limit=UNREACHED_SECONDS)
        assert task.outcome == SOFT_TIMEOUT
        task = worker.run_task(
            "swallow_with_bare_except", "loop", "sleep", soft_time_limit=UNREACHED_SECONDS
        )
        assert (task.outcome, task.result.args) == (HARD_TIMEOUT, (0.2,))
        assert task.measure_seconds_until("end") >= 0.2 + 1


@pytest.mark.parametrize(
    ("pool", "workload", "expected_outcome"),
    [("solo", "short sleep", "SUCCESS"), ("prefork", "sleep", SOFT_TIMEOUT)],
)
def test_guard_is_inactive_on_other_pools(tmp_path, pool, workload, expected_outcome):
    with GuardWorker(TASKS_FILE, tmp_path, pool=pool) as worker:
        description = worker.run_task("describe_worker").result
        assert not description["has_signal_handler"]
        assert ("soft_time_limit=0.2 of run_with_soft_limit" in worker.log) == (pool == "solo")
        task = worker.run_task("run_workload", workload, soft_time_limit=LIMIT_SECONDS)
        assert task.outcome == expected_outcome


def test_warm_shutdown_does_not_wait_for_stuck_task(tmp_path):
    with GuardWorker(TASKS_FILE, tmp_path, guard_options={"grace": 0.1}) as worker:
        worker.run_task("run_workload", "no-op")
        task = worker.run_task("resist_interrupts", time_limit=LIMIT_SECONDS)
        assert "is failed, but has not ended" in task.log
        worker.process.terminate()
        assert worker.process.wait(WAIT_TIMEOUT_SECONDS) == 0


@pytest.mark.slow
def test_python_3_11_with_celery_5_2_says_so_and_interrupts_waits(tmp_path):
    python, options = get_interpreter("celery-5.2"), {"grace": 0.2}
    with GuardWorker(TASKS_FILE, tmp_path, python=python, guard_options=options) as worker:
        for workload in "sleep", "queue", "event", "result":
            task = worker.run_task("run_workload", workload, soft_time_limit=LIMIT_SECONDS)
            assert task.outcome == SOFT_TIMEOUT
        arguments = "swallow_with_bare_except", "sleep", "sleep"
        task = worker.run_task(*arguments, time_limit=LIMIT_SECONDS, link_error=ERRBACKS)
        assert task.outcome == HARD_TIMEOUT
        assert wait_for_reporting_labels(task) == get_expected_reporting_labels(worker)
        task = worker.run_task("run_before_hanging_hook", "no-op", time_limit=2 * LIMIT_SECONDS)
        task.wait_for_event("ack")
        assert "cannot interrupt CPU-bound loops: that needs Python 3.12" in worker.log
