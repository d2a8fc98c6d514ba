"""What happened to one limit that a task reached: where the task was, and who caught it."""

import dis
import traceback
from types import FrameType, TracebackType
from typing import NamedTuple

from .bytecode import find_handlers
from .frames import CodeScope, is_hidden
from .interrupts import LimitKind

# A task that ran on for this long after its deadline was in a call that cannot be interrupted.
_LATE_SECONDS = 0.1


class Location(NamedTuple):
    file: str
    line: int
    function: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line} in {self.function}"


def get_location(frame: FrameType, line: int | None = None) -> Location:
    code = frame.f_code
    return Location(code.co_filename, line or frame.f_lineno or code.co_firstlineno, code.co_name)


class Timeout:
    """One limit that was reached.

    Attributes:
        stack: The task's stack when the limit became due.
        was_running: Whether the task was running then, and not waiting.
        delay: Seconds from the deadline until the first raise, or else until the task ended.
        exception: The first hard exception, or the latest soft one.
        caught_at: The line from which an exception reached the frame that stopped it.
        stuck_at: Where the task was when its grace ended.
        is_abandoned: Whether it was failed without having ended.
        is_in_hook: Whether the limit was raised after the body had ended.
    """

    stack: TracebackType | None = None
    was_running = False
    delay: float | None = None
    exception: BaseException | None = None
    caught_at: Location | None = None
    stuck_at: Location | None = None
    is_abandoned = False
    is_in_hook = False
    _task_frame: FrameType | None = None  # The outermost frame of application code.

    def __init__(self, kind: LimitKind, seconds: float, deadline: float, scope: CodeScope) -> None:
        self.kind, self.seconds, self.scope, self._deadline = kind, seconds, scope, deadline

    @property
    def was_uninterruptible(self) -> bool:
        return self.was_running and (self.delay or 0) >= _LATE_SECONDS

    def record_stack(self, stack: list[FrameType], *, is_running: bool) -> None:
        if self.stack is None:
            entry = None
            for frame in stack:
                entry = TracebackType(entry, frame, frame.f_lasti, get_location(frame).line)
            self.stack, self.was_running = entry, is_running

    def record_raise(self, exception: BaseException, stack: list[FrameType], now: float) -> None:
        self._record_progress(now)
        if self.kind == "hard" and self.exception is not None:
            self._record_stuck(stack)
        else:
            self.exception = exception
            self._task_frame = next(filter(self.scope.is_application, reversed(stack)), None)

    def record_stop(self, now: float) -> None:
        """Record that the task's body has ended, or that the guard no longer waits for that."""
        self._record_progress(now)
        self.exception = self._task_frame = None

    def record_hook(self, stack: list[FrameType]) -> None:
        self.is_in_hook = True
        self.record_stack(stack, is_running=False)

    def record_abandonment(self, stack: list[FrameType]) -> None:
        self.is_abandoned = True
        self._record_stuck(stack)

    def is_in_library(self) -> bool:
        """Return whether the exception has got no further than a library that the task called."""
        entry = self.exception and self.exception.__traceback__
        if not entry or self._task_frame is None or self.scope.is_application(entry.tb_frame):
            return False
        return all(frame is not self._task_frame for frame, _ in traceback.walk_tb(entry))

    def was_swallowed_by_library(self) -> bool:
        """Return whether such a library has dropped it, or replaced it with another error."""
        entry = self.exception and self.exception.__traceback__
        if not entry or not self.is_in_library():
            return False
        frame = entry.tb_frame
        # A frame that the exception is only passing through is still at the same instruction.
        has_continued = frame.f_lasti != entry.tb_lasti and not is_hidden(frame)
        is_handling = frame.f_lasti in find_handlers(frame.f_code).offsets
        has_raised = dis.opname[frame.f_code.co_code[frame.f_lasti]] in ("RAISE_VARARGS", "RERAISE")
        return has_continued and (has_raised or not is_handling)

    def _record_progress(self, now: float) -> None:
        if self.delay is None:
            self.delay = now - self._deadline
        # A traceback grows as its exception propagates, so it starts at the frame that stopped it.
        entry = self.exception and self.exception.__traceback__
        if entry and self.caught_at is None and not is_hidden(entry.tb_frame):
            self.caught_at = get_location(entry.tb_frame, entry.tb_lineno)

    def _record_stuck(self, stack: list[FrameType]) -> None:
        if self.stuck_at is None and stack:
            self.stuck_at = get_location(next(filter(self.scope.is_application, stack), stack[0]))
