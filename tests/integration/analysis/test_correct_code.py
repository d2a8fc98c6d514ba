"""Correct code gets no finding. tests/timing checks the kinds that depend on the machine's load."""

import functools

import pytest

from tests.integration.analysis.scenarios import (
    CORRECT,
    CORRECT_TASKS,
    get_findings,
    get_stable_kinds,
    make_worker,
    run_batches,
)

RETRYING_TASKS = ["retried", "retried_without_throwing"]


@pytest.fixture(scope="module")
def get_outcome():
    @functools.cache
    def run_pool(pool):
        task_names = CORRECT_TASKS[pool] + RETRYING_TASKS
        return run_batches(CORRECT, make_worker(pool, len(task_names)), task_names)

    return run_pool


@pytest.mark.parametrize(
    ("pool", "task_name"), [(pool, name) for pool, names in CORRECT_TASKS.items() for name in names]
)
def test_limit_interrupts_the_task_without_a_finding(get_outcome, pool, task_name):
    outcome = get_outcome(pool)
    assert outcome.task(task_name).starts[0].limit_interrupts
    assert get_stable_kinds(get_findings(outcome, task_name)) == set()


@pytest.mark.parametrize("pool", CORRECT_TASKS)
@pytest.mark.parametrize("task_name", RETRYING_TASKS)
def test_retry_is_not_a_finding(get_outcome, pool, task_name):
    outcome = get_outcome(pool)
    task = outcome.task(task_name)
    assert (len(task.starts), task.finished) == (2, True)
    assert "SUCCESS" in task.states
    assert get_stable_kinds(get_findings(outcome, task_name)) == set()


@pytest.mark.parametrize("pool", CORRECT_TASKS)
def test_no_task_is_reported_as_crashed_or_unfinished(get_outcome, pool):
    outcome = get_outcome(pool)
    assert outcome.reason is None or outcome.machine_overloaded, outcome.reason
