"""Record the start and end of each task's body, and calls of the hooks that the task defines."""

import functools
import os
import sys
from collections.abc import Callable
from typing import Any

from celery.app import trace
from celery.exceptions import Retry
from celery.worker.consumer import consumer

from .. import attempts, stacks
from ..event_log import event_log
from . import interrupts
from .event_loop import loop_tracker
from .lines import line_recorder

# The message property that carries `(attempt number, soft limit, hard limit)` to the body.
ATTEMPT_PROPERTY = "lab_attempt"
# The index of the task id among each hook's arguments.
_TASK_ID_INDEXES = {"on_success": 1, "on_failure": 1, "on_retry": 1, "after_return": 2}


def install() -> None:
    original_build, original_init = trace.build_tracer, Retry.__init__

    @functools.wraps(original_build)
    def build_tracer(name: str, task: Any, *args: Any, **kwargs: Any) -> Any:
        if kwargs.get("eager"):
            return original_build(name, task, *args, **kwargs)
        _instrument_hooks(task)
        tracer = original_build(name, task, *args, **kwargs)
        # This replaces the tracer's reference, not `task.run`. So a custom `__call__` counts as
        # part of the body, and a task called as a plain function does not count as an attempt.
        cell = tracer.__closure__[tracer.__code__.co_freevars.index("fun")]
        cell.cell_contents = _wrap_body(task, cell.cell_contents)
        return tracer

    @functools.wraps(original_init)
    def init_retry(retry: BaseException, *args: Any, **kwargs: Any) -> None:
        original_init(retry, *args, **kwargs)
        interrupts.trace_interrupt(retry, "retry", sys._getframe(1))

    trace.build_tracer = consumer.build_tracer = build_tracer
    Retry.__init__ = init_retry


def _wrap_body(task: Any, body: Callable[..., Any]) -> Callable[..., Any]:
    # `stacks.BODY_WRAPPER_NAME` is the name of this function.
    def run_recorded_body(*args: Any, **kwargs: Any) -> Any:
        attempt = _start_attempt(*task.request.properties[ATTEMPT_PROPERTY])
        try:
            result = body(*args, **kwargs)
        except BaseException as exception:
            _end_attempt(attempt, exception)
            raise
        _end_attempt(attempt, None)
        return result

    return run_recorded_body


def _start_attempt(number: int, soft: float | None, hard: float | None) -> attempts.Attempt:
    attempt = attempts.Attempt(number)
    timer_at = loop_tracker.timer_start_times.pop(attempt.context, None) or event_log.get_time()
    attempt.deadlines = sorted(timer_at + limit for limit in (soft, hard) if limit)
    event_log.emit(
        {
            "kind": "started",
            "attempt": number,
            "pid": os.getpid(),
            "timer": timer_at,
            "soft": soft,
            "hard": hard,
        }
    )
    attempts.by_context[attempt.context] = attempt
    attempts.running.add(attempt)
    line_recorder.start_attempt(attempt)
    if loop_tracker.installed:
        loop_tracker.record_switch(attempt)
    return attempt


def _end_attempt(attempt: attempts.Attempt, exception: BaseException | None) -> None:
    attempts.running.discard(attempt)
    line_recorder.end_attempt(attempt)
    del attempts.by_context[attempt.context]
    if loop_tracker.installed:
        loop_tracker.record_switch(None)
    for tracker in attempt.interrupts:
        tracker.on_body_end(exception)
    if exception is None:
        event_log.emit({"kind": "ended", "attempt": attempt.number})
    else:
        indexes = (item.index for item in attempt.interrupts if item.exception is exception)
        event_log.emit(
            {
                "kind": "ended",
                "attempt": attempt.number,
                "exception": type(exception).__name__,
                "lineage": stacks.describe_lineage(exception),
                "message": _format_message(exception),
                "stack": stacks.describe_traceback(exception.__traceback__),
                "interrupt": next(indexes, None),
            }
        )
    attempt.interrupts.clear()


def _format_message(exception: BaseException) -> str:
    try:
        return str(exception)[:500]
    except Exception:  # A broken `__str__` must not replace the task's own exception.
        return ""


def _instrument_hooks(task: Any) -> None:
    def wrap_hook(name: str, hook: Callable[..., Any]) -> Callable[..., Any]:
        def call_hook(*args: Any, **kwargs: Any) -> Any:
            event_log.emit({"kind": "hook", "id": args[_TASK_ID_INDEXES[name]], "name": name})
            return hook(*args, **kwargs)

        return call_hook

    for name in _TASK_ID_INDEXES:
        if trace.task_has_custom(task, name) and name not in vars(task):
            setattr(task, name, wrap_hook(name, getattr(task, name)))
