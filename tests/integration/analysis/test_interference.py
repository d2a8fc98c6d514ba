"""Findings that need a second party: a revoke, a redelivery or another task's timeout."""

import pytest

from tests.integration.analysis.scenarios import (
    FAULTY,
    assert_finding_location,
    cut_off,
    get_stable_kinds,
    release_commands,
    run_batches,
    start_session,
    wait_for_run,
)

FAST_REDELIVERY = {
    "broker_transport_options": {
        "visibility_timeout": 1,
        "unacked_restore_interval": 1,
        "unacked_restore_throttle": 1,
    }
}


@pytest.mark.parametrize("pool", ["gevent", "prefork"])
def test_swallowed_revoke_changes_the_state(pool):
    with start_session(FAULTY, pool) as session:
        result = session.task("survives_revoke").delay()
        wait_for_run(session, lambda run: run.effects == ["waiting"])
        result.revoke(terminate=True)
        wait_for_run(session, lambda run: run.state == "REVOKED")
        release_commands(session)
    (outcome,) = session.report
    assert (outcome.states[0], outcome.state) == ("REVOKED", "SUCCESS")
    assert get_stable_kinds(outcome.findings) == {"state-changed"}
    assert_finding_location(outcome, "survives_revoke", "state-changed")


@pytest.mark.parametrize(
    ("task_name", "pool", "config"),
    [
        ("requeued", "gevent", None),
        ("requeued", "prefork", None),
        ("redelivered", "prefork", FAST_REDELIVERY),
    ],
)
def test_second_delivery_of_a_message_is_reported(task_name, pool, config):
    with start_session(FAULTY, pool, config=config) as session:
        session.wait_until_started(session.task(task_name).delay(), times=2)
        cut_off(session)
    assert_finding_location(session.report[0], task_name, "ran-again")


def test_timeout_is_traced_while_another_is_unwinding():
    outcome = run_batches(FAULTY, "gevent", ["swallows_during_unwinding", "slow_to_unwind"])
    swallowing, unwinding = outcome.attempts
    (timeout,) = swallowing.interrupts
    assert unwinding.interrupts[0].at < timeout.at < unwinding.ended_at
    # The drop is recorded before the task's last sleep, and not when the task ends.
    assert swallowing.ended_at - timeout.dropped.at > 0.15
    assert_finding_location(outcome, "swallows_during_unwinding", "timeout-swallowed")
