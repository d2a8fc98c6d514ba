"""The guard removes no limit, retry or cleanup, and no earlier task disables it."""

import pytest

from tests.integration.guard_libraries.support import (
    HARD_TIMEOUT,
    TASKS_DIRECTORY,
    UNREACHED_SECONDS,
)
from tools.harness.environments import get_interpreter
from tools.harness.guard_worker import GuardWorker, SentTask

LIMIT_SECONDS = 0.2
ERRBACKS = [{"task": "record_error", "args": [], "kwargs": {}, "options": {}}]


@pytest.fixture(scope="module")
def worker(tmp_path_factory):
    directory = tmp_path_factory.mktemp("project")
    with GuardWorker(TASKS_DIRECTORY / "limit_tasks.py", directory, concurrency=4) as worker:
        yield worker


def test_retry_from_timeout_handler_succeeds_without_errback(worker):
    task = worker.run_task("retry_on_timeout", time_limit=LIMIT_SECONDS, link_error=ERRBACKS)
    assert (task.state, task.result) == ("SUCCESS", 1)
    assert task.labels == ["attempt 0", "attempt 1"]


def test_retry_from_timeout_handler_completes_chord(worker):
    callback_id = worker.run_task("start_chord", LIMIT_SECONDS).result
    callback = SentTask(worker, callback_id, sent_at=0).wait_for_result()
    assert (callback.state, callback.result) == ("SUCCESS", 3)


def test_loop_stops_after_recursion_error_in_earlier_task(worker):
    task = worker.run_task("recurse_forever", time_limit=UNREACHED_SECONDS)
    assert task.outcome == "RecursionError"
    task = worker.send_task("wait_then_compute", time_limit=LIMIT_SECONDS)
    neighbor = worker.send_task("start_and_wait", time_limit=UNREACHED_SECONDS)
    assert (task.wait_for_result().outcome, task.labels) == (HARD_TIMEOUT, [])
    assert neighbor.wait_for_result().state == "SUCCESS"


def test_loop_stops_after_task_cancels_sigalrm(worker):
    task = worker.run_task("use_sigalrm_then_compute", time_limit=LIMIT_SECONDS)
    assert (task.outcome, task.labels) == (HARD_TIMEOUT, [])


def test_blocking_neighbor_does_not_use_up_grace_period(worker):
    neighbor = worker.send_task("block_during_cleanup", 1.2, time_limit=UNREACHED_SECONDS)
    neighbor.wait_for_event("start")
    task = worker.run_task("clean_up_briefly", time_limit=LIMIT_SECONDS)
    assert (task.outcome, task.labels) == (HARD_TIMEOUT, ["cleaned up"])
    assert neighbor.wait_for_result().state == "SUCCESS"


@pytest.mark.slow
def test_worker_limit_stops_celery_batches_task(tmp_path):
    with GuardWorker(
        TASKS_DIRECTORY / "batch_tasks.py",
        tmp_path,
        *("--time-limit", str(LIMIT_SECONDS)),
        python=get_interpreter("celery-5.6"),
    ) as worker:
        task = worker.send_task("process_batch")
        task.wait_for_event("end")
        assert task.labels == ["interrupted", "end"]
