"""Phrases that the captions and the panels share."""

import re
from pathlib import PurePath

from lab.analysis.findings import TOLERANCE_SECONDS
from lab.model import Attempt, Frame, Stack
from lab.rendering import formatting

# What a green pool's task waits for, by the first pattern that a library frame matches.
_WAIT_REASONS = {
    r":__del__$": "a finalizer that the garbage collector runs",
    r"/celery/(result|backends/asynchronous)\.py:": "another task's result",
    r"/celery/": "the broker or the result backend",
    r"subprocess\.py:": "a subprocess",
    r"(socket\w*|ssl\w*|greenio/\w+|select\w*)\.py:": "network I/O",
    r"(thread\w*|queue|lock|concurrent/futures/\w+)\.py:": "a thread, a lock or a queue",
    r"(hub|greenthread)\.py:sleep$": "its sleep to end",
}


def format_code(text: str, max_length: int = 48) -> str:
    text = formatting.truncate_text(" ".join(text.split()), max_length)
    return f"`{formatting.escape_unprintable(text).replace('`', "'")}`"


def format_function(frame: Frame) -> str:
    return format_code(f"{frame.function}()")


def format_statement(frame: Frame) -> str:
    """Return the code on `frame`'s line, without its comment."""
    code = frame.source.partition("  #")[0]
    return format_code(code, 64) if code else f"line {frame.line}"


def format_package(frame: Frame) -> str:
    """Return the name of the package or module that a library frame belongs to."""
    path = PurePath(re.sub(r"^src/|^<frozen |>$", "", formatting.format_path(frame.file)))
    if path.name == "task_helpers.py":
        return "lab"
    return path.stem if path.is_absolute() or len(path.parts) < 2 else path.parts[0]


def format_limit(attempt: Attempt, role: str) -> str:
    return f"{attempt.get_limit(role):g} s {role} time limit"


def compute_overrun(attempt: Attempt, at: float) -> float:
    """Return how far `at` is past the attempt's last limit, or 0 within the tolerance."""
    overrun = at - (attempt.get_deadline("hard") or attempt.first_deadline or at)
    return overrun if overrun >= TOLERANCE_SECONDS else 0


def is_signal_delayed(attempt: Attempt) -> bool:
    """Return whether a call kept a prefork child from handling its soft limit's signal."""
    raise_times = (item.at for item in attempt.interrupts if item.role == "soft")
    handled_at = next(raise_times, attempt.stopped_at or 0)
    signaled_at = attempt.soft_limit_at
    return signaled_at is not None and handled_at - signaled_at > 2 * TOLERANCE_SECONDS


def find_wait_reason(stack: Stack) -> str | None:
    last_index = max((index for index, frame in enumerate(stack) if not frame.library), default=-1)
    calls = [f"/{frame.file}:{frame.function}" for frame in stack[last_index + 1 :]]
    reasons = (
        reason
        for pattern, reason in _WAIT_REASONS.items()
        if any(re.search(pattern, call) for call in calls)
    )
    return next(reasons, None)
