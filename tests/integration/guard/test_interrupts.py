"""Where the guard raises and what it reports, on a gevent worker whose grace never ends."""

import re

import pytest

from tests.integration.guard.support import (
    ENDLESS_SCENARIOS,
    ERRBACKS,
    HARD_TIMEOUT,
    LIMIT_SECONDS,
    SOFT_TIMEOUT,
    TASKS_FILE,
    UNREACHED_SECONDS,
    find_handler_line,
    get_expected_reporting_labels,
    wait_for_reporting_labels,
    wait_for_timeout_record,
    warm_up,
)
from tools.harness.guard_worker import WAIT_TIMEOUT_SECONDS, GuardWorker

LIBRARY_DELAY_SECONDS = 0.5


@pytest.fixture(scope="module")
def worker(python, tmp_path_factory):
    options = {"grace": UNREACHED_SECONDS, "interruptible": ["interruptible_parser"]}
    directory = tmp_path_factory.mktemp("guard")
    with GuardWorker(
        TASKS_FILE, directory, concurrency=4, python=python, guard_options=options
    ) as worker:
        warm_up(worker)
        yield worker


@pytest.mark.parametrize("workload", ["sleep", "queue", "event", "result", "loop", "regex"])
def test_soft_limit_is_raised_in_task(worker, workload):
    task = worker.run_task("catch_soft_limit", workload, soft_time_limit=LIMIT_SECONDS)
    assert task.outcome == "SUCCESS"
    assert task.measure_seconds_until("soft") >= LIMIT_SECONDS
    task.wait_for_event("soft reported")
    assert task.labels.count("soft reported") == 1


@pytest.mark.parametrize("workload", ["sleep", "loop"])
def test_hard_limit_follows_soft_limit(worker, workload):
    task = worker.run_task(
        "catch_soft_limit", workload, workload, soft_time_limit=LIMIT_SECONDS, time_limit=0.7
    )
    assert task.outcome == HARD_TIMEOUT
    assert task.labels.count("soft") == 1
    assert task.measure_seconds_until("reporting") >= 0.7


@pytest.mark.parametrize(("name", "workload"), ENDLESS_SCENARIOS)
def test_hard_limit_stops_task_and_is_reported_once(worker, name, workload):
    task = worker.run_task(name, workload, time_limit=LIMIT_SECONDS, link_error=ERRBACKS)
    assert task.outcome == HARD_TIMEOUT
    assert task.measure_seconds_until("end") >= LIMIT_SECONDS
    assert wait_for_reporting_labels(task) == get_expected_reporting_labels(worker)
    assert "WORKLOADS[workload]()" in wait_for_timeout_record(task)
    assert "swallowed" not in task.log
    if name == "run_with_lock":
        assert worker.run_task("is_lock_free").result is True


@pytest.mark.parametrize(
    ("name", "workload"),
    [
        ("swallow_with_bare_except", "sleep"),
        ("swallow_with_bare_except", "loop"),
        ("swallow_with_suppress", "loop"),
        ("swallow_with_return", "loop"),
        ("replace_timeout", "loop"),
    ],
)
def test_swallowed_timeout_fails_task_and_logs_handler(worker, name, workload):
    task = worker.run_task(name, workload, time_limit=LIMIT_SECONDS, link_error=ERRBACKS)
    assert task.outcome == HARD_TIMEOUT
    assert wait_for_reporting_labels(task) == get_expected_reporting_labels(worker)
    location = f"{worker.file}:{find_handler_line(name)}"
    assert f"swallowed its timeout at {location} in {name}" in wait_for_timeout_record(task)


@pytest.mark.parametrize("workload", ["sleep", "loop"])
def test_handler_that_reraises_completes_and_is_not_logged(worker, workload):
    task = worker.run_task("clean_up_and_reraise", workload, time_limit=LIMIT_SECONDS)
    assert task.outcome == HARD_TIMEOUT
    assert "cleanup" in task.labels
    assert "its timeout" not in task.log


@pytest.mark.parametrize("name", ["run_workload", "run_without_result"])
def test_uninterruptible_c_call_fails_task_after_returning(worker, name):
    ignore_result = name == "run_without_result"
    task = worker.send_task(
        name, "c call", time_limit=LIMIT_SECONDS, ignore_result=ignore_result, link_error=ERRBACKS
    )
    assert wait_for_reporting_labels(task) == ["effect", *get_expected_reporting_labels(worker)]
    assert task.measure_seconds_until("end") >= LIMIT_SECONDS + 0.3
    assert "in 'libc.system(command)' at " in wait_for_timeout_record(task)
    assert "Hard time limit" in task.log
    if not ignore_result:
        assert task.wait_for_result().outcome == HARD_TIMEOUT


@pytest.mark.parametrize("limit", [None, UNREACHED_SECONDS])
def test_uncaught_own_timeout_is_ordinary_failure(worker, limit):
    task = worker.run_task("raise_own_timeout", time_limit=limit)
    task.wait_for_event("ack")
    assert task.outcome == "TimeoutError"
    assert "gevent.Timeout (0.05 seconds)" in str(task.result)
    assert task.labels == ["on_failure", "task_failure", "after_return", "ack"]


def test_own_timeout_can_be_handled(worker):
    assert worker.run_task("handle_own_timeout", time_limit=UNREACHED_SECONDS).result == "handled"


def test_own_timeout_after_body_fails_and_acknowledges_task(worker):
    task = worker.run_task("leak_own_timeout", time_limit=UNREACHED_SECONDS)
    assert task.outcome == "TimeoutError"
    task.wait_for_event("ack")
    assert task.labels.count("ack") == 1


def test_limits_do_not_cover_storing_the_result(worker):
    task = worker.run_task("return_slow_result", 0.7, soft_time_limit=0.5, time_limit=0.6)
    assert task.result == {"stored": True}
    assert task.measure_seconds_until("ack") > 0.6
    assert task.labels == ["on_success", "after_return", "ack"]


def test_hard_limit_covers_before_start_hook(worker):
    task = worker.run_task("run_after_hanging_hook", "no-op", time_limit=LIMIT_SECONDS)
    assert task.outcome == HARD_TIMEOUT
    assert "start" not in task.labels


def test_c_call_that_outlasts_the_soft_limit_fails_task(worker):
    task = worker.run_task("run_workload", "c call", soft_time_limit=LIMIT_SECONDS)
    assert task.outcome == SOFT_TIMEOUT
    assert "in 'libc.system(command)' at " in wait_for_timeout_record(task, "soft")


def test_library_call_completes_and_then_task_fails(worker):
    task = worker.run_task("call_library", time_limit=LIMIT_SECONDS)
    assert task.outcome == HARD_TIMEOUT
    assert task.labels[:3] == ["consistent", "cleanup", "effect"]


@pytest.mark.parametrize("workload", ["sleep", "loop"])
def test_interrupt_is_deferred_in_log_handler(worker, workload):
    task = worker.run_task("run_in_log_handler", workload, soft_time_limit=LIMIT_SECONDS)
    assert task.outcome == SOFT_TIMEOUT
    assert task.measure_seconds_until("on_failure") >= LIMIT_SECONDS + LIBRARY_DELAY_SECONDS
    # This needs the handler's lock.
    assert worker.run_task("run_in_log_handler", "no-op").outcome == "SUCCESS"


def test_interrupt_is_deferred_while_library_waits_for_lock(worker):
    task = worker.run_task("wait_in_library", soft_time_limit=LIMIT_SECONDS)
    assert task.outcome == SOFT_TIMEOUT
    assert task.measure_seconds_until("on_failure") >= LIMIT_SECONDS + LIBRARY_DELAY_SECONDS


def test_limit_does_not_interrupt_c_call_of_another_task(worker):
    unlimited_task = worker.send_task("sleep_in_c_call")
    unlimited_task.wait_for_event("start")
    assert worker.run_task("notify_and_sleep", time_limit=LIMIT_SECONDS).outcome == HARD_TIMEOUT
    assert unlimited_task.wait_for_result().result == 0  # usleep returns -1 after a signal.


def test_other_trace_functions_are_kept(worker):
    worker.run_task("install_tracers")
    assert worker.run_task("run_workload", "loop", time_limit=LIMIT_SECONDS).outcome == HARD_TIMEOUT
    assert worker.run_task("remove_tracer").result is True


def test_non_numeric_limit_fails_task(worker):
    task = worker.run_task("run_workload", "no-op", soft_time_limit="soon")
    assert task.outcome == "ValueError"
    assert "'soon'" in str(task.result)


def test_huge_limit_is_accepted(worker):
    assert worker.run_task("run_workload", "no-op", time_limit=1e18).outcome == "SUCCESS"


def test_task_limits_apply_unless_call_overrides_them(worker):
    assert worker.run_task("run_with_hard_limit", "loop").outcome == HARD_TIMEOUT
    assert worker.run_task("run_with_soft_limit", "sleep").outcome == SOFT_TIMEOUT
    task = worker.run_task("run_with_hard_limit", "short sleep", time_limit=UNREACHED_SECONDS)
    assert task.outcome == "SUCCESS"


def test_remote_control_overrides_task_limits(worker):
    name, control = "run_with_remote_limit", worker.wait_for_control()

    def set_limits(**limits):
        assert control.time_limit(name, **limits, reply=True, limit=1, timeout=WAIT_TIMEOUT_SECONDS)

    set_limits(hard=UNREACHED_SECONDS, soft=0.1)
    assert worker.run_task(name, "sleep").outcome == SOFT_TIMEOUT
    set_limits(hard=UNREACHED_SECONDS)
    assert worker.run_task(name, "short sleep").outcome == "SUCCESS"
    set_limits(hard=0.1)
    assert worker.run_task(name, "loop").result.args == (0.1,)


def test_loop_in_interruptible_package_is_stopped(worker):
    task = worker.run_task("call_interruptible_library", time_limit=LIMIT_SECONDS)
    assert task.outcome == HARD_TIMEOUT


def test_deferred_limit_is_raised_at_the_next_wait(worker):
    task = worker.run_task("wait_for_lock_then_sleep", soft_time_limit=LIMIT_SECONDS)
    assert task.outcome == SOFT_TIMEOUT
    assert "effect" not in task.labels


@pytest.mark.parametrize("option", ["time_limit", "soft_time_limit"])
@pytest.mark.parametrize(
    ("starter", "child_count"), [("spawn", 1), ("pool", 3), ("executor", 1), ("thread", 1)]
)
def test_loop_in_child_is_stopped(worker, starter, child_count, option):
    task = worker.run_task("loop_in_child", starter, UNREACHED_SECONDS, **{option: LIMIT_SECONDS})
    is_soft = option == "soft_time_limit"
    assert task.outcome == (SOFT_TIMEOUT if is_soft else HARD_TIMEOUT)
    assert ("cleanup" in task.labels) == is_soft
    # A child that was still running would keep the worker from this task.
    assert worker.run_task("run_workload", "no-op").outcome == "SUCCESS"
    assert 1 <= task.labels.count("child ended") <= child_count


def test_greenlet_that_a_library_started_is_not_interrupted(worker):
    task = worker.run_task("loop_in_child", "library", 0.5, time_limit=LIMIT_SECONDS)
    assert task.outcome == HARD_TIMEOUT
    assert task.labels[:2] == ["start", "child completed"]


def test_forked_process_has_no_limits(worker):
    assert worker.run_task("fork_and_compute", soft_time_limit=LIMIT_SECONDS).result == 0


def test_task_that_blocks_event_loop_is_logged(worker):
    task = worker.run_task("block_event_loop")
    worker.wait_for(lambda: "blocked the event loop" in task.log, "the blocked-loop record")
    assert re.search(r"blocked the event loop for [\d.]+s at .*app.py:\d+ in busy_wait", task.log)
