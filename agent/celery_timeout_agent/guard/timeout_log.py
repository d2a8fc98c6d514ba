"""Write the one log record of a timeout."""

import linecache
import logging
import traceback
from typing import Any

from .frames import get_module
from .handler_source import find_handler
from .interrupts import create_exception
from .timeouts import Timeout, get_location

logger = logging.getLogger("celery.guard")


def log_timeout(task_name: str, task_id: str, timeout: Timeout, *, is_failed: bool) -> None:
    """Log `timeout`, with the task's stack at the limit as the record's exception."""
    is_hard, stack = timeout.kind == "hard", timeout.stack
    details = []
    blocking_call = _describe_blocking_call(timeout)
    if blocking_call:
        details.append(f"It could not be interrupted for {timeout.delay:.1f}s, in {blocking_call}.")
    handler = None
    if timeout.caught_at:
        line, swallows = find_handler(timeout.caught_at.file, timeout.caught_at.line, timeout.kind)
        handler = str(timeout.caught_at._replace(line=line))
        if not (is_hard and is_failed):
            details.append(f"The exception was caught at {handler}.")
        elif swallows:
            details.append(f"It swallowed its timeout at {handler}.")
        else:
            details.append(f"The exception did not get past the cleanup at {handler}.")
    if timeout.stuck_at:
        details.append(f"When its grace ended, it was at {timeout.stuck_at}.")
    if timeout.is_in_hook:
        details.append("A hook was interrupted after the body had ended. The outcome stands.")
    if timeout.is_abandoned:
        details.append("It is failed, but has not ended.")
    fields: dict[str, Any] = {
        "guard_event": "timeout",
        "task_name": task_name,
        "task_id": task_id,
        "limit_kind": timeout.kind,
        "limit_seconds": timeout.seconds,
        "task_stack": [str(get_location(*entry)) for entry in traceback.walk_tb(stack)],
        "handler": handler,
        "blocking_call": blocking_call,
        "abandoned": timeout.is_abandoned,
    }
    logger.log(
        logging.ERROR if is_hard else logging.WARNING,
        "Task %s[%s] exceeded its %s time limit (%ss).%s",
        *(task_name, task_id, timeout.kind, timeout.seconds),
        "".join(f" {detail}" for detail in details),
        exc_info=create_exception(timeout.kind, timeout.seconds).with_traceback(stack),
        extra=fields,
    )


def _describe_blocking_call(timeout: Timeout) -> str | None:
    """Name the call that application code was making, if the task ran on after its deadline."""
    if not timeout.was_uninterruptible:
        return None
    callee = None
    for frame, line in reversed(list(traceback.walk_tb(timeout.stack))):
        if timeout.scope.is_application(frame):
            caller = get_location(frame, line)
            # A C function has no frame, so the caller's source line stands for it.
            source = linecache.getline(caller.file, caller.line).strip()
            return f"{callee or repr(source)} at {caller}"
        callee = f"{get_module(frame)}.{frame.f_code.co_qualname}"
    return callee
