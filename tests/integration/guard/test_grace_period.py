"""What the guard does with a task that is still running when its grace period ends."""

import socket

import pytest

from tests.integration.guard.support import (
    ERRBACKS,
    HARD_TIMEOUT,
    LIMIT_SECONDS,
    TASKS_FILE,
    UNREACHED_SECONDS,
    find_handler_line,
    get_expected_reporting_labels,
    wait_for_reporting_labels,
    wait_for_timeout_record,
    warm_up,
)
from tools.harness.guard_worker import WAIT_TIMEOUT_SECONDS, GuardWorker

GRACE_SECONDS = 0.2


@pytest.fixture(scope="module")
def worker(python, tmp_path_factory):
    directory, options = tmp_path_factory.mktemp("guard"), {"grace": GRACE_SECONDS}
    with GuardWorker(
        TASKS_FILE, directory, concurrency=2, python=python, guard_options=options
    ) as worker:
        warm_up(worker)
        yield worker


@pytest.fixture
def single_slot_worker(worker):
    """The worker, with one of its two pool slots occupied until the test ends."""
    occupying_task = worker.send_task("wait_for_stop_file")
    occupying_task.wait_for_event("start")
    yield worker
    (worker.directory / occupying_task.id).touch()
    occupying_task.wait_for_result()


@pytest.mark.parametrize("workload", ["sleep", "loop"])
def test_swallowed_timeout_is_raised_again_after_grace(worker, workload):
    name = "swallow_with_bare_except"
    task = worker.run_task(name, workload, workload, time_limit=LIMIT_SECONDS)
    assert task.outcome == HARD_TIMEOUT
    assert task.measure_seconds_until("end") >= LIMIT_SECONDS + GRACE_SECONDS
    assert f"tasks.py:{find_handler_line(name)} in {name}" in task.log
    assert "has not ended" not in task.log


@pytest.mark.parametrize("name", ["swallow_forever", "suppress_forever"])
@pytest.mark.parametrize("workload", ["sleep", "loop"])
def test_loop_that_swallows_every_timeout_is_stopped_and_releases_lock(worker, name, workload):
    task = worker.run_task(name, workload, time_limit=LIMIT_SECONDS, link_error=ERRBACKS)
    assert task.outcome == HARD_TIMEOUT
    assert task.measure_seconds_until("reporting") >= LIMIT_SECONDS + GRACE_SECONDS
    assert wait_for_reporting_labels(task) == get_expected_reporting_labels(worker)
    record = wait_for_timeout_record(task)
    assert "swallowed its timeout" in record
    assert "When its grace ended, it was at " in record
    assert worker.run_task("is_lock_free").result is True


def test_unstoppable_task_fails_once_and_frees_pool_slot(single_slot_worker):
    worker = single_slot_worker
    task = worker.run_task("resist_interrupts", time_limit=LIMIT_SECONDS)
    assert task.outcome == HARD_TIMEOUT
    assert "is failed, but has not ended" in task.log
    assert worker.run_task("run_workload", "no-op").outcome == "SUCCESS"
    assert "has ended" not in task.log
    (worker.directory / task.id).touch()
    worker.wait_for(lambda: "which was stuck, has ended" in task.log, "the stuck task's end")
    task.wait_for_event("reported")
    assert task.labels.count("reported") == task.labels.count("ack") == 1
    assert "on_success" not in task.labels


def test_revoked_task_frees_pool_slot_and_is_not_reported_as_timeout(single_slot_worker):
    worker = single_slot_worker
    task = worker.send_task("run_workload", "sleep", time_limit=UNREACHED_SECONDS)
    task.wait_for_event("start")
    worker.wait_for_control().revoke(task.id, terminate=True)
    assert task.wait_for_result().state == "REVOKED"
    task.wait_for_event("end")
    assert worker.run_task("run_workload", "no-op").outcome == "SUCCESS"
    assert "reporting" not in task.labels


def test_wait_for_pooled_http_connection_fails_task_but_is_not_interrupted(worker):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(WAIT_TIMEOUT_SECONDS)
        url = f"http://127.0.0.1:{server.getsockname()[1]}/"
        holding_task = worker.send_task("fetch_url", url)
        with server.accept()[0] as connection:
            waiting_task = worker.run_task("fetch_url", url, time_limit=2 * LIMIT_SECONDS)
            assert waiting_task.outcome == HARD_TIMEOUT
            assert "end" not in waiting_task.labels
            connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nbody")
            assert holding_task.wait_for_result().result == "body"
            waiting_task.wait_for_event("end")


@pytest.mark.parametrize(
    ("workload", "expected_outcome"), [("no-op", "SUCCESS"), ("unknown", "KeyError")]
)
def test_hanging_hook_is_interrupted_and_outcome_stands(worker, workload, expected_outcome):
    task = worker.run_task("run_before_hanging_hook", workload, time_limit=2 * LIMIT_SECONDS)
    task.wait_for_event("ack")
    assert "A hook was interrupted" in wait_for_timeout_record(task)
    assert task.wait_for_result().outcome == expected_outcome
    assert "reporting" not in task.labels
