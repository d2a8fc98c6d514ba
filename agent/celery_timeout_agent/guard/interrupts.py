"""The exceptions that the guard raises in a task, and the listeners that are told first."""

import sys
from collections.abc import Callable
from typing import Any, Literal

import gevent
from celery.exceptions import SoftTimeLimitExceeded

LimitKind = Literal["soft", "hard"]
InterruptListener = Callable[[Any, BaseException], None]

_MAX_CONTEXT_DEPTH = 50  # A chain of `__context__` can be a cycle.
_listeners: list[InterruptListener] = []


class HardTimeLimit(gevent.Timeout):
    """Raised in a task at its hard limit. As a BaseException, it passes `except Exception`."""

    def __init__(self, seconds: float | None = None) -> None:
        super().__init__()  # Without `seconds`, so that it owns no timer.
        self.seconds = seconds


def add_interrupt_listener(listener: InterruptListener) -> None:
    """Call `listener(greenlet, exception)` before the guard raises `exception` in `greenlet`.

    `listener` runs in the hub or on top of the task's stack, so it must not yield, lock or raise.
    """
    _listeners.append(listener)


def create_exception(kind: LimitKind, seconds: float) -> BaseException:
    return HardTimeLimit(seconds) if kind == "hard" else SoftTimeLimitExceeded()


def notify_listeners(greenlet: Any, exception: BaseException) -> None:
    for listener in _listeners:
        listener(greenlet, exception)


def is_handling_limit() -> bool:
    """Return whether the caller runs in an `except`, `finally` or `__exit__` for a time limit."""
    exception = sys.exception()
    for _ in range(_MAX_CONTEXT_DEPTH):
        if exception is None or isinstance(exception, (HardTimeLimit, SoftTimeLimitExceeded)):
            return exception is not None
        exception = exception.__context__
    return False
