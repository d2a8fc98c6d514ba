"""When the guard raises each exception and what it reports to Celery, on a simulated clock."""

import contextlib
import functools

import gevent
import pytest
from celery.exceptions import Ignore, Reject, Retry, SoftTimeLimitExceeded

from celery_timeout_agent import guard
from tests.unit.guard.simulation import compile_function


def swallow_timeouts(count, function, *args):
    for _ in range(count):
        with contextlib.suppress(guard.HardTimeLimit):
            function(*args)


def test_task_within_limits_succeeds_and_leaves_no_timer(simulation):
    simulation.start_worker()
    outcome = simulation.run_task(lambda: simulation.sleep(1.99) or "result", soft=2, hard=5)
    assert (outcome.interrupts, outcome.reports) == ([], [(1.99, "result", "result")])
    assert simulation.now == 1.99


def test_soft_limit_is_raised_once_and_hard_limit_follows(simulation):
    def run_body():
        with contextlib.suppress(SoftTimeLimitExceeded):
            simulation.sleep(100)
        simulation.sleep(100)

    simulation.start_worker()
    outcome = simulation.run_task(run_body, soft=2, hard=5)
    assert outcome.interrupts == [(2, "soft"), (5, "hard")]
    assert outcome.reports == [(2, "soft", 2), (5, "hard", 5)]


def test_task_that_handles_soft_limit_succeeds(simulation):
    def run_body():
        with contextlib.suppress(SoftTimeLimitExceeded):
            simulation.sleep(100)
        simulation.sleep(1)
        return "partial"

    simulation.start_worker()
    outcome = simulation.run_task(run_body, soft=2, hard=5)
    assert outcome.reports == [(2, "soft", 2), (3, "result", "partial")]


@pytest.mark.parametrize("soft", [5, 6])
def test_soft_limit_not_below_hard_limit_is_never_raised(simulation, soft):
    simulation.start_worker()
    outcome = simulation.run_task(lambda: simulation.sleep(100), soft=soft, hard=5)
    assert (outcome.interrupts, outcome.reports) == ([(5, "hard")], [(5, "hard", 5)])


def test_task_that_swallows_hard_limit_and_returns_fails(simulation):
    simulation.start_worker()
    outcome = simulation.run_task(lambda: swallow_timeouts(1, simulation.sleep, 100), hard=5)
    assert outcome.reports == [(5, "hard", 5)]


def test_cleanup_within_grace_is_not_interrupted(simulation):
    def run_body():
        try:
            simulation.sleep(100)
        finally:
            simulation.sleep(2.9)

    simulation.start_worker(grace=3)
    outcome = simulation.run_task(run_body, hard=5)
    assert (outcome.interrupts, outcome.reports) == ([(5, "hard")], [(7.9, "hard", 5)])


@pytest.mark.parametrize(("options", "expected_at"), [({}, 6), ({"grace": 3}, 8)])
def test_hard_limit_is_raised_again_after_grace(simulation, options, expected_at):
    simulation.start_worker(**options)
    outcome = simulation.run_task(lambda: swallow_timeouts(2, simulation.sleep, 100), hard=5)
    assert outcome.interrupts == [(5, "hard"), (expected_at, "hard")]
    assert outcome.reports == [(expected_at, "hard", 5)]
    assert simulation.discarded_greenlets == []


def test_stuck_task_is_reported_once_and_interrupted_every_100_ms(simulation, caplog):
    simulation.start_worker()
    outcome = simulation.run_task(lambda: swallow_timeouts(5, simulation.sleep, 100), hard=5)
    expected_times = pytest.approx([5, 6, 6.1, 6.2, 6.3], abs=0.001)
    assert [at for at, _ in outcome.interrupts] == expected_times
    assert outcome.reports == [(6, "hard", 5)]
    assert simulation.discarded_greenlets == [outcome.greenlet]
    timeout_message, end_message = caplog.messages
    assert timeout_message.endswith("It is failed, but has not ended.")
    assert end_message == "Task task[task-id], which was stuck, has ended"


def test_body_that_returns_late_fails_without_interrupt(simulation):
    simulation.start_worker()
    outcome = simulation.run_task(lambda: simulation.block(5.001), hard=5)
    assert (outcome.interrupts, outcome.reports) == ([], [(5.001, "hard", 5)])


def test_before_start_hook_counts_toward_hard_limit_but_gets_no_soft_limit(simulation):
    simulation.start_worker()
    outcome = simulation.run_task(
        lambda: pytest.fail("The body must not start"),
        soft=2,
        hard=5,
        before_start=lambda: simulation.sleep(100),
    )
    assert (outcome.interrupts, outcome.reports) == ([(5, "hard")], [(5, "hard", 5)])


def test_hook_after_body_is_interrupted_after_grace_and_outcome_stands(simulation):
    simulation.start_worker()
    outcome = simulation.run_task(list, soft=2, hard=5, after_body=lambda: simulation.sleep(100))
    assert (outcome.interrupts, outcome.reports) == ([(6, "hard")], [(6, "result", (0, None, 6))])


def test_limits_do_not_cover_storing_the_result(simulation):
    simulation.start_worker()
    source = "def store_result(serialize): serialize()\nrun = store_result"
    store_result = compile_function("celery.backends", source)
    after_body = functools.partial(store_result, lambda: simulation.sleep(100))
    outcome = simulation.run_task(lambda: "result", soft=2, hard=5, after_body=after_body)
    assert (outcome.interrupts, outcome.reports) == ([], [(100, "result", "result")])


def test_own_timeout_after_body_is_reported_as_error(simulation):
    def raise_timeout():
        raise gevent.Timeout()

    simulation.start_worker()
    ((_, kind, error),) = simulation.run_task(list, hard=5, after_body=raise_timeout).reports
    assert (kind, error.partition("(")[0]) == ("error", "TimeoutError")


def test_non_numeric_limit_is_reported_as_error(simulation):
    simulation.start_worker()
    ((_, kind, error),) = simulation.run_task(list, soft="soon").reports
    assert kind == "error"
    assert "must be numbers, not None, 'soon'" in error


def test_listeners_get_greenlet_and_exception_before_task_does(simulation):
    calls = []

    def run_body():
        for _ in range(2):
            try:
                simulation.sleep(100)
            except (SoftTimeLimitExceeded, guard.HardTimeLimit) as exception:
                calls.append(("task", exception))

    guard.add_interrupt_listener(lambda *arguments: calls.append(("first", *arguments)))
    guard.add_interrupt_listener(lambda *arguments: calls.append(("second", *arguments)))
    simulation.start_worker()
    task_greenlet = simulation.run_task(run_body, soft=2, hard=5).greenlet
    soft, hard = (call[1] for call in calls if call[0] == "task")
    assert (type(soft), type(hard), hard.seconds) == (SoftTimeLimitExceeded, guard.HardTimeLimit, 5)
    assert calls == [
        *[("first", task_greenlet, soft), ("second", task_greenlet, soft), ("task", soft)],
        *[("first", task_greenlet, hard), ("second", task_greenlet, hard), ("task", hard)],
    ]


def test_blocking_neighbor_does_not_use_up_grace(simulation):
    def run_body():
        try:
            simulation.sleep(100)
        finally:
            simulation.sleep(0.4)
            simulation.sleep(0.4)

    simulation.start_worker()
    simulation.schedule_blocking_neighbor(start_at=5.1, seconds=20)
    outcome = simulation.run_task(run_body, hard=5)
    assert (outcome.interrupts, outcome.reports) == ([(5, "hard")], [(25.5, "hard", 5)])


def test_own_computation_uses_up_grace(simulation):
    simulation.start_worker()
    outcome = simulation.run_task(lambda: swallow_timeouts(3, simulation.compute, 100), hard=5)
    # Once the grace is over, a loop that drops the timeout gets it again at its next iteration.
    assert outcome.interrupts == [(5, "hard"), (6, "hard"), (6.01, "hard")]


@pytest.mark.parametrize("exception_class", [Retry, Ignore, Reject])
def test_handler_of_hard_limit_can_retry_ignore_or_reject(simulation, exception_class):
    def run_body():
        try:
            simulation.sleep(100)
        except gevent.Timeout:
            raise exception_class from None

    simulation.start_worker()
    outcome = simulation.run_task(run_body, hard=5)
    assert outcome.reports == [(5, "result", exception_class.__name__)]


def test_retry_that_is_returned_after_hard_limit_is_raised(simulation):
    simulation.start_worker()
    outcome = simulation.run_task(lambda: simulation.block(6) or Retry(), hard=5)
    assert outcome.reports == [(6, "result", "Retry")]
