"""Each rule that makes a run inconclusive on an overloaded machine, on both sides of its bound."""

import pytest

from tests.unit.model.record_builder import RecordBuilder

PREFORK_ENDINGS = {
    # SIGTERM arrives at `at`. The time that the child then takes to exit is not the parent's delay.
    "terminated": lambda attempt, at: (
        attempt.interrupt(at, "terminate", "SystemExit")
        .end(at + 0.05, "builtins.SystemExit", interrupt=0)
        .kill(at + 0.09)
    ),
    "killed": lambda attempt, at: attempt.kill(at),
    "finishes first": lambda attempt, at: attempt.end(at),
}


def assert_overload(record, evidence):
    """Assert that the run is inconclusive with this `evidence`, or not overloaded if it is None."""
    outcome = record.build()
    assert outcome.machine_overloaded == (evidence is not None)
    if evidence:
        reason = f"The machine was overloaded: {evidence}. Run it again when it is less busy."
        assert (outcome.verdict, outcome.reason) == ("inconclusive", reason)


@pytest.mark.parametrize(
    ("started_at", "ended_at", "evidence"),
    [
        (0.5, 0.749, None),
        (0.5, 0.751, "it stalled for 0.3 s"),
        # Only the part between the first message and the last attempt's close counts.
        (-0.75, 0.249, None),
        (-0.75, 0.251, "it stalled for 1.0 s"),
        (0.751, 2.75, None),
        (0.749, 2.75, "it stalled for 2.0 s"),
    ],
)
def test_stall(started_at, ended_at, evidence):
    record = RecordBuilder()
    record.start_task().time_out(1)
    record.add_stall(started_at, ended_at)
    assert_overload(record, evidence)


def test_short_stalls_are_not_summed():
    record = RecordBuilder()
    record.start_task().time_out(1)
    record.add_stall(0, 0.2)
    record.add_stall(0.5, 0.7)
    assert_overload(record, None)


def test_overloaded_run_keeps_its_findings():
    record = RecordBuilder()
    record.start_task().interrupt(1).drop(1).succeed(2)
    record.add_stall(0, 1)
    assert_overload(record, "it stalled for 1.0 s")
    assert record.build().kinds == {"timeout-swallowed"}


@pytest.mark.parametrize(
    ("options", "ended_at", "is_overloaded"),
    [
        ({}, 1.049, False),
        ({}, 1.051, True),
        ({"backend_latency_ms": 0}, 3, False),
        ({"guarded": True}, 3, False),
        ({"pool": "eventlet"}, 3, False),
    ],
)
def test_overdue_timer_that_did_not_fire_during_the_write(options, ended_at, is_overloaded):
    record = RecordBuilder(**{"backend_latency_ms": 2, **options})
    record.start_task().succeed(ended_at)
    evidence = "the worker got a core only after the backend had replied, so it never waited"
    assert_overload(record, evidence if is_overloaded else None)


@pytest.mark.parametrize(
    "add_ending",
    [
        pytest.param(lambda attempt: attempt.end(3).report_limit(3), id="timer fired in the write"),
        pytest.param(lambda attempt: attempt.interrupt(1).drop(1).succeed(3), id="swallowed"),
        pytest.param(lambda attempt: attempt.end(3).close(3), id="result ignored"),
        pytest.param(
            lambda attempt: attempt.end(3).redeliver().receive(4).start(4).succeed(4.1),
            id="stored by another attempt",
        ),
    ],
)
def test_late_end_with_another_cause_is_not_overload(add_ending):
    record = RecordBuilder(backend_latency_ms=2)
    add_ending(record.start_task())
    assert_overload(record, None)


@pytest.mark.parametrize("ending", PREFORK_ENDINGS)
@pytest.mark.parametrize(
    ("delay", "cpu_wait", "is_overloaded"),
    [(0.399, 0.399, False), (0.401, 0.401, True), (2, 0.999, False), (2, 1.001, True)],
)
def test_prefork_parent_that_waited_for_a_cpu(ending, delay, cpu_wait, is_overloaded):
    record = RecordBuilder("prefork")
    # The parent reports the limit on time, and waits for a CPU before it signals the child.
    PREFORK_ENDINGS[ending](record.start_task().report_limit(1), 1 + delay)
    record.add_cpu_wait(1, 1 + cpu_wait)
    evidence = f"a task ran {delay:.1f} s past its limit while prefork's parent waited for a core"
    assert_overload(record, evidence if is_overloaded else None)


def test_prefork_task_that_succeeds_before_the_parent_reports_the_limit():
    record = RecordBuilder("prefork")
    record.start_task().succeed(2)
    record.add_cpu_wait(1, 2)
    evidence = "a task ran 1.0 s past its limit while prefork's parent waited for a core"
    assert_overload(record, evidence)


@pytest.mark.parametrize(("pool", "cpu_wait"), [("prefork", (0, 1)), ("gevent", (1, 2))])
def test_parent_rule_needs_a_prefork_wait_after_the_deadline(pool, cpu_wait):
    record = RecordBuilder(pool)
    record.start_task().time_out(2)
    record.add_cpu_wait(*cpu_wait)
    assert_overload(record, None)


@pytest.mark.parametrize(
    ("blocked_seconds", "cpu_wait", "is_overloaded"),
    [(0.099, 0.09, False), (0.101, 0.09, True), (0.5, 0.399, False), (0.5, 0.401, True)],
)
def test_blocked_loop_that_a_cpu_wait_can_explain(blocked_seconds, cpu_wait, is_overloaded):
    record = RecordBuilder()
    record.start_task().add_time_slice(0, blocked_seconds).succeed(0.6)
    record.add_cpu_wait(0, cpu_wait)
    evidence = f"a task blocked the loop for {blocked_seconds:.2f} s, partly waiting for a core"
    assert_overload(record, evidence if is_overloaded else None)


def test_uncertain_blocking_is_ignored_beside_a_certain_one():
    record = RecordBuilder()
    record.start_task().add_time_slice(0, 0.2).add_time_slice(0.5, 0.9).succeed(0.9)
    record.add_cpu_wait(0, 0.15)
    assert_overload(record, None)
