"""The results that `celery-lab demo` must give."""

from collections.abc import Iterable
from typing import NamedTuple

from lab.report import Outcome
from lab.report.saved_format import SavedRun
from tools.harness.cpu_waits import subtract_cpu_waits

# A timer starts slightly before the body, and a result is stored slightly after it.
MAX_EARLY_SECONDS, MAX_LATE_SECONDS = 0.15, 0.5


class ExpectedResult(NamedTuple):
    state: str
    exception: str | None
    finished: bool
    result_after: float


# By case and pool.
CORE_TABLE = {
    ("cpu-loop", "gevent"): ExpectedResult("FAILURE", "TimeLimitExceeded", True, 3),
    ("cpu-loop", "prefork"): ExpectedResult("FAILURE", "TimeLimitExceeded", False, 1),
    ("sleep", "gevent"): ExpectedResult("FAILURE", "TimeLimitExceeded", False, 1),
    ("sleep", "prefork"): ExpectedResult("FAILURE", "TimeLimitExceeded", False, 1),
    ("except-exception", "gevent"): ExpectedResult("FAILURE", "TimeLimitExceeded", False, 1),
    ("except-exception", "prefork"): ExpectedResult("FAILURE", "TimeLimitExceeded", False, 1),
    ("bare-except", "gevent"): ExpectedResult("SUCCESS", None, True, 4),
    ("bare-except", "prefork"): ExpectedResult("FAILURE", "TimeLimitExceeded", False, 1),
    ("soft-limit", "gevent"): ExpectedResult("SUCCESS", None, True, 3),
    ("soft-limit", "prefork"): ExpectedResult("FAILURE", "SoftTimeLimitExceeded", False, 1),
}


def find_mismatches(runs: Iterable[SavedRun]) -> list[str]:
    """Describe each difference between `runs` and `CORE_TABLE`, including in their times."""
    outcomes = {(run["target"], run["pool"]): Outcome(run["record"]) for run in runs}
    mismatches = []
    for (case, pool), expected in CORE_TABLE.items():
        outcome = outcomes[case, pool]
        seconds = outcome.result_after or 0
        actual = ExpectedResult(outcome.state, outcome.exception, outcome.finished, seconds)
        is_early = seconds <= expected.result_after - MAX_EARLY_SECONDS
        is_late = subtract_cpu_waits(seconds, outcome) >= expected.result_after + MAX_LATE_SECONDS
        if actual[:3] != expected[:3] or is_early or is_late:
            mismatches.append(f"{case} on {pool}: expected {expected}, got {actual}")
        if "handler ran" in outcome.effects:
            mismatches.append(f"{case} on {pool}: the `except Exception` handler ran")
    return mismatches
