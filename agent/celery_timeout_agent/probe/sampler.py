"""A native thread that samples a task's stack at its deadlines, and while it blocks the event loop.

The thread cannot run while a C call holds the GIL. It gets the GIL as the call returns, when the
frame is still on the calling line, so that late sample also names the right line.
"""

import signal
import sys
from time import monotonic

from . import attempts, stacks, unpatched
from .event_log import event_log
from .instrumentation.event_loop import loop_tracker

INTERVAL_SECONDS = 0.02


def start_sampler() -> None:
    unpatched.start_new_thread(_run_sampler, ())


def _run_sampler() -> None:
    # Signals must keep interrupting the main thread's system calls.
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    sampled_at = 0.0
    while True:
        unpatched.sleep(INTERVAL_SECONDS)
        sampled_at = _sample_blocking_task(sampled_at)
        _sample_overdue_tasks()
        loop_tracker.flush_time_slices()


def _sample_blocking_task(sampled_at: float) -> float:
    """Return the time of the latest sample, which is `sampled_at` if none was due."""
    attempt, blocking_since = loop_tracker.running_attempt, loop_tracker.blocking_since
    now = monotonic()
    blocked_seconds = now - blocking_since
    unsampled_seconds = now - max(sampled_at, blocking_since)
    if attempt is None or blocked_seconds < 2 * INTERVAL_SECONDS:
        return sampled_at
    # The interval grows with the blocking period, which keeps the record small.
    if unsampled_seconds < blocked_seconds / 8:
        return sampled_at
    event_log.emit(
        {
            "kind": "holding",
            "attempt": attempt.number,
            "since": round(loop_tracker.slice_started_at - event_log.epoch, 5),
            "seconds": round(unsampled_seconds, 4),
            "stack": stacks.describe_stack(sys._current_frames().get(attempt.thread_id)),
        }
    )
    return now


def _sample_overdue_tasks() -> None:
    now = event_log.get_time()
    for attempt in list(attempts.running):
        if attempt.deadlines and attempt.deadlines[0] <= now:
            del attempt.deadlines[0]
            suspended_frame = getattr(attempt.context, "gr_frame", None)
            frame = suspended_frame or sys._current_frames().get(attempt.thread_id)
            stack = stacks.describe_stack(frame)
            event_log.emit({"kind": "overdue", "attempt": attempt.number, "stack": stack})
