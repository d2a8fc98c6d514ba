"""Decide when a run is over. Every time is an argument, on the event log's clock."""

from lab.model import Attempt, Run

# A final state can be overwritten, so a run continues for this long after its last activity.
IDLE_PERIOD_SECONDS = 0.1
# An idle worker polls every second, so a message that is undelivered after this never will be.
DELIVERY_TIMEOUT_SECONDS = 2.0
# These kinds of event do not indicate that a task is making progress.
_BACKGROUND_KINDS = {"stall", "cpu-wait", "listening", "turns", "holding", "process-started"}


class CompletionDetector:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._active_at = 0.0
        # The attempts before this index are closed and idle, so they are not checked again.
        self._first_open_index = 0

    def record_activity(self, event_kind: str, at: float) -> None:
        if event_kind not in _BACKGROUND_KINDS:
            self._active_at = max(self._active_at, at)

    def is_complete(self, now: float, deadline: float) -> bool:
        return now - self._active_at >= IDLE_PERIOD_SECONDS and self.is_idle(now, deadline)

    def is_timed_out(self, now: float, deadline: float) -> bool:
        """A busy run times out at `deadline`. An idle one gets the time to complete."""
        overrun = now - deadline
        return overrun > 2 * IDLE_PERIOD_SECONDS or (
            overrun > 0 and not self.is_idle(now, deadline)
        )

    def is_idle(self, now: float, deadline: float) -> bool:
        """Return whether nothing is running, and no message is due before `deadline`."""
        attempts = self._run.attempts
        for index in range(self._first_open_index, len(attempts)):
            if self._is_busy(attempts[index], now, deadline):
                return False
            if index == self._first_open_index and attempts[index].closed_at is not None:
                self._first_open_index += 1
        return True

    def _is_busy(self, attempt: Attempt, now: float, deadline: float) -> bool:
        if _has_running_children(attempt):
            return True
        if attempt.worker and attempt.worker.exited_at is not None:
            return False
        if attempt.started_at is not None:
            return _is_body_busy(attempt)
        if attempt.closed_at is not None or attempt.due_at > deadline:
            return False
        if attempt.received_at is not None:
            return attempt.task.state != "REVOKED"
        running_workers = (worker for worker in self._run.workers if worker.exited_at is None)
        is_consumed = any(attempt.queue in worker.queues for worker in running_workers)
        return is_consumed and now - self._active_at < DELIVERY_TIMEOUT_SECONDS


def _is_body_busy(attempt: Attempt) -> bool:
    if attempt.closed_at is None:
        return True
    if attempt.process and attempt.process.ended_at is not None:
        return False
    is_kill_pending = attempt.limit_at and attempt.worker and attempt.worker.pool == "prefork"
    return bool(is_kill_pending) or not attempt.postrun_received


def _has_running_children(attempt: Attempt) -> bool:
    return any(
        attempt.get_child_end(child) is None and (attempt.reached_limit or not child.background)
        for child in attempt.children
    )
