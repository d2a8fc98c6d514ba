"""The kinds of finding, with the advice and the lesson for each."""

from dataclasses import dataclass, field
from typing import NamedTuple

from lab.model import Frame, Task

# Blocking the event loop, or cleaning up, for less than this is no fault. It is also how long
# prefork waits between SIGTERM and SIGKILL.
TOLERANCE_SECONDS = 0.1


class FindingKind(NamedTuple):
    lesson: str
    advice: str


KINDS = {
    "timeout-swallowed": FindingKind(
        "04-who-catches-the-timeout",
        "Catch only what you can handle, or clean up and re-raise. A soft limit is an "
        "Exception, so let SoftTimeLimitExceeded through before any broad handler.",
    ),
    "retry-swallowed": FindingKind(
        "06-retry-is-an-exception",
        "Call retry() outside the try block, or put `except Retry: raise` first.",
    ),
    "foreign-timeout": FindingKind(
        "11-your-own-timeout",
        "Give your timer an exception class of your own: gevent.Timeout(seconds, TooSlow).",
    ),
    "loop-blocked": FindingKind(
        "07-yielding-on-purpose",
        "Move this work to a prefork worker, or split it into steps with a real wait "
        "between them, such as gevent.sleep(0.001).",
    ),
    "limit-ignored": FindingKind(
        "05-ignored-limits",
        "Run the task on prefork, which enforces both limits, or check a deadline in the task.",
    ),
    "outlived-limit": FindingKind(
        "12-work-that-outlives-the-limit",
        "Stop what the task started in a finally block, and keep cleanup under 0.1 s.",
    ),
    "finished-but-failed": FindingKind(
        "01-one-second-limit",
        "Do not take this FAILURE to mean that nothing happened: make the effects safe to repeat.",
    ),
    "state-changed": FindingKind(
        "10-prefork-is-not-immune",
        "Let SystemExit and GreenletExit leave the task, so that it cannot store a second result.",
    ),
    "ran-again": FindingKind(
        "14-revoke-and-redelivery",
        "Make the effects idempotent, keep visibility_timeout above the longest task, and "
        "acknowledge a task that timed out.",
    ),
    "starved": FindingKind(
        "03-one-task-stalls-the-worker",
        "Route the task that holds the loop to a prefork worker.",
    ),
}


@dataclass
class Finding:
    """One thing that went wrong, and the line to look at."""

    kind: str
    """One of the ten kinds, such as `timeout-swallowed`."""
    message: str
    """What happened."""
    frame: Frame | None
    """The line to look at."""
    task: Task = field(repr=False)
    """The first task that it happened to."""
    at: float
    """When it happened, in seconds since the first task was sent."""
    count: int = 1
    """How many times it happened at this line."""
    also: set[Task] = field(default_factory=set, repr=False)
    """The other tasks that it happened to."""

    @property
    def file(self) -> str | None:
        return self.frame.file if self.frame else None

    @property
    def line(self) -> int | None:
        return self.frame.line if self.frame else None

    @property
    def function(self) -> str | None:
        return self.frame.function if self.frame else None

    @property
    def source(self) -> str:
        """The text of the line."""
        return self.frame.source if self.frame else ""

    @property
    def advice(self) -> str:
        """What to do about it."""
        return KINDS[self.kind].advice

    @property
    def lesson(self) -> str:
        """The notebook that explains it, without `.ipynb`."""
        return KINDS[self.kind].lesson
