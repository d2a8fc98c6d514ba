"""Trace a limit's exception, or a `Retry`, from where it is raised to the handler that catches it.

The outermost frame of an exception's traceback is the frame that it has propagated to. A line
tracer, enabled only from the raise until the exception is dropped, checks that frame. It emits
each event immediately, because on prefork SIGKILL follows after 0.1 s.
"""

import inspect
import sys
from types import CodeType, FrameType
from typing import Any

from ...protocol import InterruptRole
from .. import attempts, stacks, unpatched
from ..attempts import Attempt
from ..event_log import event_log
from .lines import is_unwinding, line_recorder

_MAX_REPORTED_LINES = 100
_MAX_CONTEXT_DEPTH = 50  # A chain of `__context__` can be a cycle.

# Both by thread id.
_traced_interrupts: "dict[int, set[InterruptTracker]]" = {}
_previous_tracers: dict[int, Any] = {}


class InterruptTracker:
    def __init__(self, attempt: Attempt, exception: BaseException, frame: FrameType) -> None:
        self.attempt = attempt
        self.exception = exception
        self.index = len(attempt.interrupts)
        self.frames = set(stacks.get_task_frames(frame))
        self.dropped = False
        self._handler_frame: FrameType | None = None
        self._handler_line: int | None = None
        self._reported_lines: set[tuple[CodeType, int]] = set()

    def on_line(self, frame: FrameType) -> None:
        traceback = self.exception.__traceback__
        if traceback is None:  # A `Retry` is constructed some time before it is raised.
            return
        if not self._is_being_handled() and not is_unwinding(frame):
            # Any other frame belongs to a generator that the unwinding closes.
            if frame in self.frames:
                self._record_drop()
        elif traceback.tb_frame is frame:
            self._handler_frame, self._handler_line = frame, frame.f_lineno
            location, reported = (frame.f_code, frame.f_lineno), self._reported_lines
            if location not in reported and len(reported) < _MAX_REPORTED_LINES:
                reported.add(location)
                self._emit_catch(dropped=False)

    def on_body_end(self, propagated: BaseException | None) -> None:
        traceback = self.exception.__traceback__
        if traceback is not None and propagated is not self.exception:
            reraised = traceback.tb_frame is not self._handler_frame
            left_body = traceback.tb_frame.f_code.co_filename.startswith(stacks.hidden_paths)
            if (reraised or not self.dropped) and not left_body:
                self._record_drop()
        _stop_tracing(self)

    def _record_drop(self) -> None:
        self.dropped = True
        self._emit_catch(dropped=True)
        _stop_tracing(self)

    def _is_being_handled(self) -> bool:
        handled: BaseException | None = sys.exception()
        for _ in range(_MAX_CONTEXT_DEPTH):
            if handled is None or handled is self.exception:
                break
            handled = handled.__context__
        return handled is self.exception

    def _emit_catch(self, *, dropped: bool) -> None:
        traceback = self.exception.__traceback__
        assert traceback is not None
        frame = traceback.tb_frame
        if frame is not self._handler_frame:
            self._handler_frame, self._handler_line = frame, None
        event_log.emit(
            {
                "kind": "unresolved-catch",
                "attempt": self.attempt.number,
                "interrupt": self.index,
                "dropped": dropped,
                "origin": stacks.describe_frame(frame, traceback.tb_lineno),
                "handler_line": self._handler_line,
                "class_aliases": _find_class_aliases(type(self.exception), frame),
                "base_names": [base.__name__ for base in type(self.exception).__mro__],
            }
        )


def trace_interrupt(exception: BaseException, role: InterruptRole, frame: FrameType | None) -> None:
    """Record and trace `exception`, which is about to be raised in `frame`.

    This has no effect unless it is called from the greenlet or thread of a task's body.
    """
    attempt = _get_body_attempt()
    if attempt is None or frame is None:
        return
    tracker = InterruptTracker(attempt, exception, frame)
    attempt.interrupts.append(tracker)
    line_recorder.on_interrupt(attempt)
    event_log.emit(
        {
            "kind": "raised",
            "attempt": attempt.number,
            "role": role,
            "exception": type(exception).__name__,
            "stack": stacks.describe_stack(frame),
        }
    )
    if attempt.thread_id not in _traced_interrupts:
        _previous_tracers[attempt.thread_id] = sys.gettrace()
    _traced_interrupts.setdefault(attempt.thread_id, set()).add(tracker)
    for task_frame in tracker.frames:
        task_frame.f_trace = _trace_lines
    # From 3.12 on, a suspended stack gets line events only when tracing goes from off to on.
    sys.settrace(None)
    sys.settrace(_trace_generators)


def _get_body_attempt() -> Attempt | None:
    """Return the current attempt, or None in a child that its body started."""
    attempt = attempts.get_current_attempt()
    return attempt if attempt and attempt.context == attempts.get_execution_context() else None


def _stop_tracing(tracker: InterruptTracker) -> None:
    thread_id = unpatched.get_ident()
    trackers = _traced_interrupts.get(thread_id, set())
    if tracker in trackers:
        trackers.remove(tracker)
        if not trackers:
            del _traced_interrupts[thread_id]
            sys.settrace(_previous_tracers.pop(thread_id))


def _trace_generators(frame: FrameType, event: str, arg: Any) -> Any:
    # A @contextmanager is not on the stack at the raise, but may catch the exception.
    return _trace_lines if frame.f_code.co_flags & inspect.CO_GENERATOR else None


def _trace_lines(frame: FrameType, event: str, arg: Any) -> Any:
    if event == "line" and (attempt := _get_body_attempt()):
        for tracker in attempt.interrupts:
            if not tracker.dropped:
                tracker.on_line(frame)
    return _trace_lines


def _find_class_aliases(exception_class: type, frame: FrameType) -> list[str]:
    """Return the names with which a handler in `frame` can match exactly `exception_class`."""
    variables = [*frame.f_globals.items(), *frame.f_locals.items()]
    return [exception_class.__name__] + [
        name
        for name, value in variables
        if value is exception_class
        or (type(value) is tuple and any(item is exception_class for item in value[:20]))
    ]
