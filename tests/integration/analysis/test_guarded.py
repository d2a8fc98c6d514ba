"""The probe records a task under the guard, and the guard still works under the probe."""

import pytest

import lab
from tests.integration.analysis.scenarios import (
    CORRECT,
    FAULTY,
    assert_finding_location,
    get_findings,
    get_stable_kinds,
    make_worker,
    run_batches,
)

# For each task, the function that swallows its timeout.
SWALLOWING_TASKS = {
    "nested_bare_except": "look_up",
    "base_exception": "base_exception",
    "suppressed": "suppressed",
    "finally_return": "finally_return",
    "in_context_manager": "log_and_suppress",
}
# For each task that the guard interrupts twice, the kind of its finding.
PERSISTENT_TASKS = {
    "suppresses_then_waits": "timeout-swallowed",
    "catches_timeout_then_waits": "timeout-swallowed",
    "endless_finally": "outlived-limit",
}
CORRECT_TASKS = ["soft_named", "soft_named_by_alias", "cleanup_and_reraise"]


@pytest.fixture(scope="module")
def faulty_outcome():
    worker = make_worker("gevent", guard=True)
    return run_batches(FAULTY, worker, [*SWALLOWING_TASKS, *PERSISTENT_TASKS], ["endless"])


@pytest.fixture(scope="module")
def correct_outcome():
    return run_batches(CORRECT, make_worker("gevent", guard=True), CORRECT_TASKS)


def test_cpu_loop_is_stopped(faulty_outcome):
    task = faulty_outcome.task("endless")
    (attempt,) = task.starts
    assert (attempt.escaped.role, task.exception) == ("hard", "TimeLimitExceeded")
    assert attempt.ended_at > attempt.get_deadline("hard") - 0.05
    assert attempt.stack_at_limit[0].function == "endless"


@pytest.mark.parametrize(("task_name", "function"), SWALLOWING_TASKS.items())
def test_swallowed_timeout_is_reported_and_the_task_fails(faulty_outcome, task_name, function):
    assert_finding_location(faulty_outcome, task_name, "timeout-swallowed", function)
    assert get_stable_kinds(get_findings(faulty_outcome, task_name)) == {"timeout-swallowed"}
    assert faulty_outcome.task(task_name).states == ["FAILURE"]


@pytest.mark.parametrize(("task_name", "kind"), PERSISTENT_TASKS.items())
def test_fault_is_reported_after_a_second_interrupt(faulty_outcome, task_name, kind):
    assert len(faulty_outcome.task(task_name).starts[0].interrupts) == 2
    findings = get_findings(faulty_outcome, task_name)
    assert (findings[0].kind, findings[0].function) == (kind, task_name)
    assert get_stable_kinds(findings) <= {kind}


@pytest.mark.parametrize("task_name", CORRECT_TASKS)
def test_correct_code_has_no_finding(correct_outcome, task_name):
    assert correct_outcome.task(task_name).starts[0].limit_interrupts
    assert get_stable_kinds(get_findings(correct_outcome, task_name)) == set()
    assert correct_outcome.to_json()["guard"] is True


def test_guard_is_inactive_on_prefork():
    (worker,) = lab.run("quick", pool="prefork", guard=True).workers
    assert not worker.guarded
