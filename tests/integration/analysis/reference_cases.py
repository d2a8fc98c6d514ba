"""Run reference cases live, and compare them with the explorer's recordings."""

import lab
from tests.integration.analysis.scenarios import (
    TIMEOUT_SECONDS,
    get_stable_kinds,
    make_worker,
    use_vendor_directory,
)
from tools.site import recordings

# On prefork, a recording of these can have ended with or without a second stored result.
_SIGKILL_RACE_CASES = {"finally-return", "replaced-error"}


def run_cases(names, column, python=None):
    """Run the cases concurrently on one of the explorer's columns. Return the outcomes by name."""
    pool, _, guard = column.partition("+")
    # The child of `c-call` never reacts to SIGTERM, so `delayed_kill` would never let it be killed.
    worker = lab.Worker(pool) if "c-call" in names else make_worker(pool)
    with use_vendor_directory():
        report = lab.run(
            *names,
            pool=worker,
            guard=bool(guard),
            python=python,
            backend_latency=25,
            max_seconds=TIMEOUT_SECONDS,
        )
    return {outcome.target: outcome for outcome in report}


def assert_matches_recording(outcome, column):
    recorded = recordings.load_outcome(outcome.target, column)
    assert _summarize_outcome(outcome) == _summarize_outcome(recorded), str(lab.Report([outcome]))
    # An overloaded run does not attribute a blocked loop to a task that was waiting for a CPU.
    unproven_kinds = {"loop-blocked", "starved"} if outcome.machine_overloaded else set()
    if _is_finish_order_dependent(outcome) and not outcome.finished:
        unproven_kinds.add("finished-but-failed")
    assert recorded.kinds - unproven_kinds <= outcome.kinds, str(lab.Report([outcome]))


def _is_finish_order_dependent(outcome):
    """This body finishes only if its `delay()` returns before the worker starts the neighbor."""
    return (outcome.target, outcome.pool) == ("starved-neighbour", "gevent")


def _summarize_outcome(outcome):
    if outcome.pool == "prefork" and outcome.target in _SIGKILL_RACE_CASES:
        return {"first exception": outcome.main.writes[0].exception, "effects": outcome.effects}
    summary = {
        "states": outcome.states,
        "exception": outcome.exception,
        "kinds": get_stable_kinds(outcome.findings),
    }
    if _is_finish_order_dependent(outcome):
        return summary | {"kinds": summary["kinds"] - {"finished-but-failed"}}
    return summary | {"finished": outcome.finished, "effects": outcome.effects}
