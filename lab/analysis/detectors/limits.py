"""Detect limits that a pool ignores, and children that outlive an enforced limit."""

from collections.abc import Iterator

from lab.analysis.findings import TOLERANCE_SECONDS, Finding
from lab.model import Attempt, Run, find_application_frame

_SETTING_NAMES = {"soft": "soft_time_limit", "hard": "time_limit"}


def detect_ignored_limits(run: Run) -> Iterator[Finding]:
    for attempt in run.attempts:
        worker, task = attempt.worker, attempt.task
        if worker is None:
            continue
        ignored = {
            role: f"{setting}={limit:g}"
            for role, setting in _SETTING_NAMES.items()
            if (limit := attempt.get_limit(role)) and role not in worker.enforces
        }
        if ignored:
            limits = " or ".join(ignored.values())
            message = (
                f"The {worker.pool} pool does not enforce {limits}, and logs nothing about it."
            )
            deadline = attempt.get_deadline(next(iter(ignored)))
            yield Finding("limit-ignored", message, task.frame, task, deadline or 0)


def detect_surviving_children(run: Run) -> Iterator[Finding]:
    for attempt in run.attempts:
        due_at = _find_expected_stop(attempt) if attempt.children else None
        if due_at is None:
            continue
        tolerance = TOLERANCE_SECONDS + _compute_signal_delay(attempt, due_at)
        for child in attempt.children:
            ended_at = attempt.get_child_end(child)
            ended_with_process = child.ended_at is None and ended_at is not None
            if ended_with_process or (child.background and not attempt.reached_limit):
                continue
            overrun = (run.ended_at if ended_at is None else ended_at) - due_at
            if child.started_at < due_at and overrun > tolerance:
                duration = f"{'at least ' if ended_at is None else ''}{overrun:.1f} s"
                message = f"A {child.kind} started here ran {duration} past the limit."
                frame = find_application_frame(child.stack)
                yield Finding("outlived-limit", message, frame, attempt.task, due_at + overrun)


def _find_expected_stop(attempt: Attempt) -> float | None:
    """Return when an enforced limit should have ended all of the attempt's work."""
    soft_raised = any(interrupt.role == "soft" for interrupt in attempt.interrupts)
    if soft_raised and attempt.limit_at is None:
        return attempt.stopped_at
    enforced = attempt.worker and "hard" in attempt.worker.enforces
    return attempt.get_deadline("hard") if enforced else None


def _compute_signal_delay(attempt: Attempt, due_at: float) -> float:
    """Return how late prefork signaled the task. It stores the failure first, which takes time."""
    if attempt.worker is None or attempt.worker.pool != "prefork":
        return 0
    return max(0, (attempt.hard_raised_at or due_at) - due_at)
