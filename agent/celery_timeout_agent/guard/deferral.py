"""Decide for how long a limit that is due is postponed, given the task's stack.

Each `stack` is the task's frames, innermost first. Each result is in seconds.
"""

import math
from itertools import takewhile
from types import FrameType
from typing import Any

from gevent.event import Event

from .bytecode import find_handlers
from .frames import CodeScope, get_module, is_in_packages
from .interrupts import LimitKind

SHARED_STATE_SECONDS = 0.5
# A pool that is interrupted in a checkout may give back a connection that it never took. The
# bound lets a hard limit end a deadlock.
POOL_CHECKOUT_SECONDS = 30.0

_CLEANUP_FUNCTIONS = ("__exit__", "__aexit__", "__del__")
# A wait in these may be halfway through a message on a connection that the next task uses.
_MESSAGING_PACKAGES = ("celery", "kombu", "amqp")
# These wait on behalf of their caller.
_WAIT_PACKAGES = (
    *("gevent", "threading", "queue", "concurrent", "multiprocessing", "subprocess"),
    "contextlib",
)
# The innermost frame of a wait for I/O or for time. Any other wait is for another greenlet.
_IO_MODULES = (
    *("gevent._socket*", "gevent.socket", "gevent.ssl", "gevent.select*", "gevent.resolver*"),
    *("gevent.hub", "gevent.os", "gevent.subprocess", "gevent._fileobject*", "gevent.threadpool"),
)


def get_loop_deferral(
    stack: list[FrameType], line: int | None, scope: CodeScope, cleanup_seconds: float
) -> float:
    """Return the deferral for the loop at `line` of the innermost frame."""
    if _is_importing(stack):
        return math.inf
    seconds = SHARED_STATE_SECONDS if _is_inside(stack, ("logging", *scope.protect)) else 0.0
    lines = [line, *(frame.f_lineno for frame in stack[1:])]
    # An exception in `__enter__` would skip `__exit__`.
    if any(map(_is_cleanup, stack, lines)) or _has_function(stack, "__enter__"):
        return max(seconds, cleanup_seconds)
    return seconds


def get_wait_deferral(
    stack: list[FrameType], kind: LimitKind, scope: CodeScope, grace: float
) -> float:
    """Return the deferral for a task that is waiting."""
    application_indexes = (
        index for index, frame in enumerate(stack) if scope.is_application(frame)
    )
    library_call = stack[: next(application_indexes, len(stack))]
    library_frames = [frame for frame in library_call if not _is_inside([frame], _WAIT_PACKAGES)]
    waits_for_greenlet = not _is_inside(stack[:1], _IO_MODULES)
    if library_frames and waits_for_greenlet and _owns_pool(library_frames[0]):
        return POOL_CHECKOUT_SECONDS if kind == "hard" else math.inf
    if any(map(_is_handing_over, library_call)) or any(map(_is_notified, library_frames[:1])):
        return POOL_CHECKOUT_SECONDS
    if _is_importing(stack):
        return grace if kind == "hard" else math.inf
    # Celery's own hard limit interrupts the application's cleanup, so the guard's does too.
    if kind == "soft" and any(_is_cleanup(frame, frame.f_lineno) for frame in stack):
        return max(grace, SHARED_STATE_SECONDS)
    if _has_function(library_call, "drain_events_until"):  # AsyncResult.get() sends nothing.
        return 0.0
    holds_shared_state = (
        (library_frames and waits_for_greenlet)
        or any(_is_cleanup(frame, frame.f_lineno) for frame in library_frames)
        or _is_inside(library_frames, _MESSAGING_PACKAGES)
        or _is_inside(stack, ("logging",))
    )
    return SHARED_STATE_SECONDS if holds_shared_state else 0.0


def is_in_hook(stack: list[FrameType], scope: CodeScope) -> bool:
    """Return whether a task whose body has ended is in application code that can be given up."""
    callers = list(takewhile(lambda frame: not scope.is_application(frame), reversed(stack)))
    # Serializers and signal handlers also run before the result is stored.
    is_storing = _has_function(callers, "store_result") or _has_function(callers, "apply_async")
    return len(callers) < len(stack) and not is_storing


def is_background_thread(stack: list[FrameType], task_stack: list[FrameType]) -> bool:
    """Return whether a child is a `Thread` that its task is not waiting for, so may be shared.

    `Thread.daemon` cannot tell: under gevent, it defaults to true in a task.
    """
    is_thread = _has_function(stack, "_bootstrap_inner")
    is_executor_job = _is_inside(stack, ("concurrent.futures",))
    waits = [frame for frame in task_stack if get_module(frame) == "threading"]
    is_awaited = _has_function(waits, "start") or _has_function(waits, "join")
    return is_thread and not is_executor_job and not is_awaited


def _is_inside(stack: list[FrameType], packages: tuple[str, ...]) -> bool:
    return any(is_in_packages(get_module(frame), packages) for frame in stack)


def _has_function(stack: list[FrameType], name: str) -> bool:
    return any(frame.f_code.co_name == name for frame in stack)


def _is_importing(stack: list[FrameType]) -> bool:
    return any(frame.f_code.co_filename.startswith("<frozen importlib.") for frame in stack)


def _is_cleanup(frame: FrameType, line: int | None) -> bool:
    code = frame.f_code
    return code.co_name in _CLEANUP_FUNCTIONS or line in find_handlers(code).cleanup_lines


def _get_own_attributes(frame: FrameType) -> list[Any]:
    """Return the attributes of the frame's `self`, without running a proxy's code in the hub."""
    try:
        return list(object.__getattribute__(frame.f_locals.get("self"), "__dict__").values())
    except AttributeError:
        return []


def _owns_pool(frame: FrameType) -> bool:
    """Return whether `frame` is a method of an object with a `LifoQueue`: a connection pool."""
    classes = (base for value in _get_own_attributes(frame) for base in type(value).__mro__)
    return any(base.__name__ == "LifoQueue" for base in classes)  # gevent has its own class.


def _is_notified(frame: FrameType) -> bool:
    """Return whether `frame` waits for an `Event` that is set, and is about to be resumed."""
    events = (value for value in _get_own_attributes(frame) if type(value) is Event)
    return any(event.is_set() and event.linkcount() for event in events)


def _is_handing_over(frame: FrameType) -> bool:
    """Return whether an exception in this frame would lose a `Condition`'s lock or notification."""
    if get_module(frame) != "threading":
        return False
    if frame.f_code.co_name in ("_is_owned", "_acquire_restore"):  # Both yield under gevent.
        return True
    waiter = frame.f_locals.get("waiter")  # `Condition.notify` unlocks it.
    return frame.f_code.co_name == "wait" and waiter is not None and not waiter.locked()
