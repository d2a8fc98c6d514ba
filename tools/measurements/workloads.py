"""Ways to overrun a limit, shared by every pool and system. Each takes at least `seconds`."""

import math
import sqlite3
import tempfile
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from lab import burn

LATE_AFTER_SECONDS = 0.6
# The duration of work that a limit is expected to interrupt. No scheduling delay is this long.
LONG_WORK_SECONDS = 60
_SLEEP_STEP_SECONDS = 0.02
TITLES = {
    "wait": "Sleeps",
    "compute": "Computes in Python",
    "c_call": "Waits inside a C call",
    "except_exception": "Catches `Exception`, carries on",
    "bare_except": "Catches everything, carries on",
}


class Timing(NamedTuple):
    """A time limit, the duration of the work, and the overrun that counts as late, in seconds."""

    limit: float
    work: float
    late_after: float = LATE_AFTER_SECONDS


# For each expected outcome, a timing with which scheduling delays do not produce another outcome.
LOAD_TOLERANT_TIMINGS = {
    "stopped": Timing(1, LONG_WORK_SECONDS, late_after=LONG_WORK_SECONDS / 2),
    "late": Timing(1, 4),
    "ran on": Timing(1, 1.8),
}


def classify_outcome(finished: bool, duration: float, timing: Timing) -> str:
    """Return `ran on`, `stopped` or `late` for a task body that ran for `duration` seconds."""
    if finished:
        return "ran on"
    return "stopped" if duration - timing.limit < timing.late_after else "late"


def wait_for_sqlite_lock(seconds: float) -> None:
    """Block inside SQLite, which does not yield to gevent and does not return on a signal."""
    with tempfile.TemporaryDirectory() as directory:
        file = Path(directory, "locked.db")
        with (
            closing(sqlite3.connect(file)) as holder,
            closing(sqlite3.connect(file, timeout=seconds)) as waiter,
        ):
            holder.execute("BEGIN EXCLUSIVE")
            with suppress(sqlite3.OperationalError):
                waiter.execute("BEGIN EXCLUSIVE")


def _sleep(seconds: float) -> None:
    # `time.sleep` is looked up at the call, after any monkey-patching.
    time.sleep(seconds)


def _catch_and_continue(exception_class: type[BaseException], seconds: float) -> None:
    # Short sleeps, because some systems deliver an exception only between two calls. They are
    # counted, not timed, so that a stall of the process cannot skip the rest of the `with` block.
    steps = iter(range(math.ceil(seconds / _SLEEP_STEP_SECONDS)))
    with suppress(exception_class):
        for _ in steps:
            time.sleep(_SLEEP_STEP_SECONDS)
    for _ in steps:
        time.sleep(_SLEEP_STEP_SECONDS)


WORKLOADS: dict[str, Callable[[float], None]] = {
    "wait": _sleep,
    "compute": burn,
    "c_call": wait_for_sqlite_lock,
    "except_exception": partial(_catch_and_continue, Exception),
    "bare_except": partial(_catch_and_continue, BaseException),
}
