"""Each fault in a task that only waits gets the right kind of finding, at the right line."""

import functools

import pytest

import lab
from tests.integration.analysis.scenarios import (
    FAULTY,
    assert_finding_location,
    get_findings,
    get_stable_kinds,
    make_worker,
    run_batches,
)

GEVENT, PREFORK = ("gevent",), ("prefork",)
ENFORCING_POOLS, OTHER_POOLS = GEVENT + PREFORK, ("threads", "solo", "eventlet")
# Kind, task, pools, and the function that the finding names if it is not the task's.
FAULTS = [
    ("timeout-swallowed", "nested_bare_except", ENFORCING_POOLS, "look_up"),
    ("timeout-swallowed", "base_exception", ENFORCING_POOLS, None),
    ("timeout-swallowed", "suppressed", ENFORCING_POOLS, None),
    ("timeout-swallowed", "finally_return", ENFORCING_POOLS, None),
    ("timeout-swallowed", "replaced", ENFORCING_POOLS, None),
    ("timeout-swallowed", "retry_loop", ENFORCING_POOLS, None),
    ("timeout-swallowed", "reraised_then_swallowed", ENFORCING_POOLS, None),
    ("timeout-swallowed", "in_decorator", ENFORCING_POOLS, "call_suppressed"),
    ("timeout-swallowed", "in_context_manager", ENFORCING_POOLS, "log_and_suppress"),
    ("timeout-swallowed", "in_exit_method", ENFORCING_POOLS, None),
    ("timeout-swallowed", "in_base_class", GEVENT, "__call__"),
    ("timeout-swallowed", "timeout_without_raise", GEVENT, None),
    ("timeout-swallowed", "own_timer_handler_catches_limit", GEVENT, None),
    ("timeout-swallowed", "soft_in_except_exception", PREFORK, None),
    ("timeout-swallowed", "soft_swallowed_then_hard", PREFORK, None),
    ("retry-swallowed", "swallowed_retry", ENFORCING_POOLS + OTHER_POOLS, None),
    ("foreign-timeout", "own_timer_misattributed", GEVENT, None),
    ("foreign-timeout", "own_timer_lost", GEVENT, None),
    ("outlived-limit", "slow_finally", ENFORCING_POOLS, None),
    ("outlived-limit", "slow_handler", ENFORCING_POOLS, None),
    ("outlived-limit", "child_greenlet", GEVENT, None),
    ("outlived-limit", "greenlet_pool", GEVENT, None),
    ("outlived-limit", "hub_thread", GEVENT, None),
    ("outlived-limit", "child_thread", GEVENT, None),
    ("outlived-limit", "executor", GEVENT, None),
    ("outlived-limit", "popen", ENFORCING_POOLS, None),
    ("outlived-limit", "popen_soft", PREFORK, None),
    ("outlived-limit", "shell", ENFORCING_POOLS, None),
    ("limit-ignored", "both_limits", GEVENT + OTHER_POOLS, None),
]


@pytest.fixture(scope="module")
def get_outcome():
    @functools.cache
    def run_pool(pool):
        task_names = [name for _, name, pools, _ in FAULTS if pool in pools]
        if pool in OTHER_POOLS:
            return run_batches(FAULTY, pool, task_names)
        task_names.append("in_dependency")
        return run_batches(FAULTY, make_worker(pool, len(task_names)), task_names)

    return run_pool


@pytest.fixture(scope="module")
def blocked_in_c_outcome():
    """These children never react to SIGTERM, so their worker does not load `delayed_kill`."""
    return run_batches(FAULTY, lab.Worker("prefork", concurrency=2), ["system", "stuck_in_c"])


@pytest.mark.parametrize(
    ("kind", "task_name", "pool", "function"),
    [(kind, name, pool, function) for kind, name, pools, function in FAULTS for pool in pools],
)
def test_fault_is_reported_at_its_line(get_outcome, kind, task_name, pool, function):
    assert_finding_location(get_outcome(pool), task_name, kind, function)


@pytest.mark.parametrize("pool", ENFORCING_POOLS)
def test_handler_in_a_dependency_is_reported(get_outcome, pool):
    findings = get_findings(get_outcome(pool), "in_dependency")
    assert get_stable_kinds(findings) == {"timeout-swallowed"}
    assert findings[0].function == "get_cached"
    assert findings[0].file.endswith("site-packages/vendor.py")
    assert findings[0].source.startswith("except:")


def test_child_killed_in_a_handler_is_not_reported_as_swallowing(get_outcome):
    (finding,) = get_findings(get_outcome("prefork"), "slow_handler")
    assert finding.kind == "outlived-limit"
    assert "may have been about to re-raise" in finding.message


@pytest.mark.parametrize(
    ("task_name", "last_state"), [("finally_return", "SUCCESS"), ("replaced", "FAILURE")]
)
def test_prefork_child_overwrites_the_failure(get_outcome, task_name, last_state):
    outcome = get_outcome("prefork")
    task = outcome.task(task_name)
    assert (task.writes[0].exception, task.state) == ("TimeLimitExceeded", last_state)
    kinds = get_stable_kinds(get_findings(outcome, task_name))
    assert kinds == {"timeout-swallowed", "state-changed"}


@pytest.mark.parametrize(
    ("task_name", "pool", "source"),
    [
        ("nested_bare_except", "gevent", "time.sleep(LONG_WAIT)"),
        ("both_limits", "threads", "time.sleep(LIMIT + 0.5)"),
        ("both_limits", "eventlet", "time.sleep(LIMIT + 0.5)"),
    ],
)
def test_stack_at_limit_ends_at_the_waiting_line(get_outcome, task_name, pool, source):
    stack = get_outcome(pool).task(task_name).starts[0].stack_at_limit
    assert stack[0].function == task_name
    assert [frame.source for frame in stack if frame.file == str(FAULTY)][-1] == source


def test_subprocess_of_os_system_outlives_a_prefork_child(blocked_in_c_outcome):
    assert_finding_location(blocked_in_c_outcome, "system", "outlived-limit")


def test_stack_at_limit_is_recorded_for_a_child_killed_in_c(blocked_in_c_outcome):
    (attempt,) = blocked_in_c_outcome.task("stuck_in_c").starts
    assert attempt.died
    assert [frame.function for frame in attempt.stack_at_limit] == ["stuck_in_c"]
    assert attempt.stack_at_limit[0].source.startswith("sum(range")
