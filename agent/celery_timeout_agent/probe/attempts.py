"""Map each greenlet or thread to the task attempt that it works for."""

from dataclasses import dataclass, field
from typing import Any

from . import unpatched
from .event_log import event_log

try:
    from greenlet import getcurrent as _get_current
except ImportError:
    _get_current = unpatched.get_ident


def get_execution_context() -> Any:
    """Return the current greenlet, or the thread id if greenlet is not installed."""
    return _get_current()


@dataclass(eq=False)
class Attempt:
    """One call of a task's body."""

    number: int
    context: Any = field(default_factory=get_execution_context)
    thread_id: int = field(default_factory=unpatched.get_ident)
    # The deadlines at which the stack has yet to be sampled, earliest first.
    deadlines: list[float] = field(default_factory=list)
    interrupts: list[Any] = field(default_factory=list)


# Includes the contexts of the greenlets and threads that a body started.
by_context: dict[Any, Attempt] = {}
running: set[Attempt] = set()


def get_current_attempt() -> Attempt | None:
    return by_context.get(_get_current())


def record_effect(label: str) -> None:
    attempt = get_current_attempt()
    number = attempt.number if attempt else None
    event_log.emit({"kind": "effect", "attempt": number, "label": label[:200]})
