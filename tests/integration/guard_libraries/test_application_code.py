"""What the guard stops, and what it lets finish, in patterns taken from real applications."""

from urllib.parse import urlsplit

import pytest

import lab
from tests.integration.guard_libraries.support import (
    OUTCOME_BY_OPTION,
    SOFT_TIMEOUT,
    TASKS_DIRECTORY,
    UNREACHED_SECONDS,
)
from tools.harness.guard_worker import GuardWorker

pytestmark = pytest.mark.slow

LIMIT_SECONDS = 0.05
parametrize_limit_option = pytest.mark.parametrize("option", OUTCOME_BY_OPTION)


@pytest.fixture(scope="module")
def worker(tmp_path_factory):
    directory = tmp_path_factory.mktemp("project")
    with GuardWorker(TASKS_DIRECTORY / "application_tasks.py", directory, concurrency=4) as worker:
        yield worker


@parametrize_limit_option
@pytest.mark.parametrize(
    "workload",
    [
        "loop_in_child_greenlet",
        "loop_in_grandchild_greenlet",
        "loop_in_gevent_pool",
        "loop_in_own_executor",
        "loop_with_sleep_zero",
        "loop_in_eager_subtask",
        "loop_in_asyncio",
        "loop_in_template_callback",
        "loop_in_generator_that_library_consumes",
        "loop_in_context_manager_setup",
        "loop_in_except_block",
        "loop_with_monitoring_tools",
        "loop_after_fork",
        "wait_for_subprocess",
        "wait_for_future",
        "wait_for_subtask",
        "wait_for_native_thread",
        "wait_in_asyncio",
    ],
)
def test_limit_stops_workload(worker, workload, option):
    cpu_time_before = worker.run_task("get_cpu_time").result
    task = worker.run_task("run_workload", workload, **{option: LIMIT_SECONDS})
    assert (task.outcome, task.labels) == (OUTCOME_BY_OPTION[option], [])
    # A loop that was not interrupted would use the CPU for 5 s.
    assert worker.run_task("get_cpu_time").result - cpu_time_before < 1.5


@parametrize_limit_option
@pytest.mark.parametrize(
    "workload",
    [
        "clean_up_in_finally",
        "clean_up_in_exit",
        "clean_up_in_context_manager",
        "clean_up_in_del",
        "clean_up_after_interrupt",
    ],
)
def test_cleanup_loop_completes(worker, workload, option):
    task = worker.run_task("run_workload", workload, **{option: LIMIT_SECONDS})
    assert (task.outcome, task.labels) == (OUTCOME_BY_OPTION[option], ["cleaned up"])


@parametrize_limit_option
def test_threads_that_overdue_task_started_still_serve_other_tasks(worker, option):
    neighbor = worker.send_task("use_shared_threads", time_limit=UNREACHED_SECONDS)
    neighbor.wait_for_event("start")
    task = worker.run_task("start_shared_threads_then_clean_up", **{option: LIMIT_SECONDS})
    assert task.outcome == OUTCOME_BY_OPTION[option]
    assert neighbor.wait_for_result().result is True


def test_native_thread_in_same_function_is_not_interrupted(worker):
    task = worker.run_task("share_loop_with_native_thread", soft_time_limit=LIMIT_SECONDS)
    assert task.result == 0.3


def test_logging_handler_does_not_discard_soft_limit(worker):
    host = urlsplit(lab.page_url()).netloc
    task = worker.run_task("run_workload", "log_to_slow_server", host, soft_time_limit=0.1)
    assert (task.outcome, task.labels) == (SOFT_TIMEOUT, [])


def test_soft_limit_stops_task_whose_library_wraps_it_and_retries(worker):
    url = lab.page_url(delay=0.02)
    task = worker.run_task("run_workload", "fetch_with_retrying_client", url, soft_time_limit=0.1)
    assert (task.outcome, task.labels) == (SOFT_TIMEOUT, [])


def test_autoretry_applies_soft_limit_to_each_attempt(worker):
    task = worker.send_task("retry_automatically", soft_time_limit=LIMIT_SECONDS)
    # Celery can store the first attempt's RETRY after the second attempt's FAILURE.
    worker.wait_for(lambda: f"raised unexpected: {SOFT_TIMEOUT}" in task.log, "the failure record")
    assert task.labels == ["attempt 0", "attempt 1"]


@parametrize_limit_option
@pytest.mark.parametrize(
    ("action", "expected_result"),
    [("reject", "redelivered"), ("replace", 0), ("ignore", "stored by the task")],
)
def test_timeout_handler_can_reject_replace_or_ignore(worker, action, expected_result, option):
    task = worker.run_task("handle_timeout", action, **{option: LIMIT_SECONDS})
    worker.run_task("compute", 0)
    assert task.wait_for_result().result == expected_result


def test_hard_limit_stops_hook_that_hangs(worker):
    task = worker.send_task("return_then_hang_in_hook", time_limit=0.5)
    task.wait_for_event("hook ended")
    assert task.labels == ["hook interrupted", "hook ended"]


def test_blocked_event_loop_is_not_attributed_to_task_with_scheduled_child(worker):
    neighbor = worker.send_task("wait_with_scheduled_child")
    neighbor.wait_for_event("start")
    task = worker.send_task("block_event_loop")
    worker.wait_for(lambda: "blocked the event loop" in task.log + neighbor.log, "the log record")
    assert "blocked the event loop" not in neighbor.log
