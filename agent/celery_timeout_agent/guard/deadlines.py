"""When each limit of one execution is due. The caller supplies the time."""

import math

from .interrupts import LimitKind

HEARTBEAT_SECONDS = 0.2
# A deadline that is further away needs no timer and no sample before the next heartbeat.
NEAR_SECONDS = 2 * HEARTBEAT_SECONDS
POLL_SECONDS = 0.05
REPEAT_SECONDS = 0.1
# The values of `Deadlines.stage`.
BEFORE_LIMITS, AFTER_SOFT_LIMIT, AFTER_HARD_LIMIT = range(3)


class Deadlines:
    """The soft limit is raised once. The hard limit is raised again once the grace is used up.

    The grace and deferrals are measured on the task's own clock, which stands still while another
    task blocks the event loop. The hub adds the time spent waiting, and the watchdog thread adds
    the time spent running, so each attribute has one writer.
    """

    running_seconds = 0.0
    _waiting_seconds = 0.0
    _running_seconds_at_poll = 0.0
    _repeat_at = 0.0
    # Both on the task's own clock.
    _grace_started_at = math.inf
    _deferred_since = math.inf

    def __init__(self, now: float, hard: float | None, soft: float | None, grace: float) -> None:
        self.hard_at = now + float(hard or math.inf)
        self.soft_at = now + float(soft or math.inf)
        self.first_at = self.soft_at if self.soft_at < self.hard_at else self.hard_at
        self.stage = BEFORE_LIMITS  # By the last limit that was raised.
        self.grace = grace

    @property
    def next_at(self) -> float:
        return min(self.soft_at, self.hard_at)

    @property
    def is_hard_raised(self) -> bool:
        return self.stage == AFTER_HARD_LIMIT

    @property
    def is_grace_over(self) -> bool:
        return self.remaining_grace <= 1e-9

    @property
    def remaining_grace(self) -> float:
        return self._grace_started_at + self.grace - self._own_time

    @property
    def _own_time(self) -> float:
        return self._waiting_seconds + self.running_seconds

    def get_due_limit(self, now: float) -> LimitKind | None:
        if self.is_hard_raised:
            return "hard" if self.is_grace_over and now >= self._repeat_at else None
        if now >= self.hard_at:
            return "hard"
        return "soft" if now >= self.soft_at else None

    def record_poll(self, interval: float) -> None:
        """Count a timer's `interval` as waiting, without its lateness or time spent running."""
        running_seconds = self.running_seconds
        self._waiting_seconds += max(0, interval - running_seconds + self._running_seconds_at_poll)
        self._running_seconds_at_poll = running_seconds

    def defer_limit(self, seconds: float) -> bool:
        """Return whether the due limit is still postponed, if it may be for `seconds` in all."""
        if seconds:
            self._deferred_since = min(self._deferred_since, self._own_time)
        return bool(seconds) and self._own_time - self._deferred_since < seconds - 1e-9

    def start_grace(self) -> None:
        """Start the grace of a task whose hard limit cannot be raised yet."""
        self._grace_started_at = min(self._grace_started_at, self._own_time)

    def record_raise(self, kind: LimitKind, now: float) -> None:
        self._deferred_since = self.soft_at = math.inf
        if kind == "soft":
            self.stage = AFTER_SOFT_LIMIT
        elif self.is_hard_raised:
            self._repeat_at = now + REPEAT_SECONDS
        else:
            self.stage, self._grace_started_at = AFTER_HARD_LIMIT, self._own_time
