"""Record the lines that a task's body executes and waits on, for the replay. Needs Python 3.12.

`sys.monitoring` reports lines of the user's own functions only. Each line is disabled after a few
hits, so a loop then runs at full speed. An interrupt enables all lines again.
"""

import dis
import sys
from collections import Counter
from types import CodeType, FrameType
from typing import Any

from ...protocol import FrameRow, LineExecuted
from .. import attempts, stacks
from ..attempts import Attempt
from ..event_log import event_log

TOOL_ID = 3
MAX_HITS_PER_LINE = 3
MAX_ATTEMPTS_PER_PROCESS = 16
# Both apply anew after each of an attempt's first `_MAX_INTERRUPT_COUNT` interrupts.
MAX_LINE_COUNT = 150
_MAX_SWITCH_COUNT = 200
_MAX_INTERRUPT_COUNT = 5
_MAX_WAIT_COUNT = 40
# Enabling a function's lines discards its optimized bytecode, so switches do it only this often.
_MAX_SWITCH_REFRESH_COUNT = 200
_UNWINDING_OPCODES = {"PUSH_EXC_INFO", "RERAISE"}

_monitoring: Any = getattr(sys, "monitoring", None)


def is_unwinding(frame: FrameType) -> bool:
    """Return whether `frame` is between two handlers, where no exception counts as handled."""
    return dis.opname[frame.f_code.co_code[frame.f_lasti]] in _UNWINDING_OPCODES


class _AttemptTrace:
    def __init__(self, attempt: Attempt) -> None:
        self.attempt = attempt
        self.hit_counts: Counter[tuple[int, int]] = Counter()
        self.line_count = self.switch_count = self._exception_count = 0
        self._last_wait: tuple[int, list[FrameRow]] | None = None
        self._wait_count = 0
        # By `id`, because a reference would keep the exception's frames alive.
        self._exception_indexes: dict[int, int] = {}
        # A prefork child may have been forked inside one of the parent's handlers.
        self._inherited_exception = sys.exception()

    def record_line(self, frame: FrameType, is_last_hit: bool) -> None:
        self.line_count += 1
        stack = _drop_inner_library_frames(stacks.describe_stack(frame))
        event: LineExecuted = {"kind": "line", "attempt": self.attempt.number, "stack": stack}
        exception = sys.exception()
        if is_unwinding(frame):
            event["unwinding"] = True
        elif exception is None or exception is self._inherited_exception:
            self._exception_indexes.clear()
        else:
            event["handling"] = self._get_exception_index(exception)
        if self.line_count == MAX_LINE_COUNT:
            event["omits"] = "lines"
        elif is_last_hit:
            event["omits"] = "repeats"
        event_log.emit(event)

    def record_wait(self, frame: FrameType) -> None:
        """Record only the first wait of each library call, such as a request."""
        self.switch_count += 1
        stack = stacks.describe_stack(frame)
        call = self.line_count, _drop_inner_library_frames(stack)
        if call != self._last_wait and self._wait_count < _MAX_WAIT_COUNT:
            self._last_wait, self._wait_count = call, self._wait_count + 1
            event_log.emit({"kind": "waiting", "attempt": self.attempt.number, "stack": stack})

    def _get_exception_index(self, exception: BaseException) -> int:
        if id(exception) not in self._exception_indexes:
            traceback = exception.__traceback__
            callers = stacks.describe_stack(traceback.tb_frame.f_back) if traceback else []
            trackers = self.attempt.interrupts
            event_log.emit(
                {
                    "kind": "exception",
                    "attempt": self.attempt.number,
                    "lineage": stacks.describe_lineage(exception),
                    "stack": _drop_inner_library_frames(
                        callers + stacks.describe_traceback(traceback)
                    ),
                    "interrupt": next(
                        (t.index for t in trackers if t.exception is exception), None
                    ),
                }
            )
            self._exception_indexes[id(exception)] = self._exception_count
            self._exception_count += 1
        return self._exception_indexes[id(exception)]


def _drop_inner_library_frames(rows: list[FrameRow]) -> list[FrameRow]:
    """Keep only the first of consecutive library frames. A task's wrappers are all kept."""
    first_index = next((index for index, row in enumerate(rows) if not row[3]), len(rows))
    return [
        row
        for index, row in enumerate(rows)
        if index <= first_index or not (row[3] and rows[index - 1][3])
    ]


class LineRecorder:
    def __init__(self) -> None:
        # By the greenlet or thread of each body that is being recorded.
        self.traces: dict[Any, _AttemptTrace] = {}
        self._attempt_count = self._switch_refresh_count = 0
        # The hits from code that is not being recorded, such as a child thread.
        self._other_hit_counts: Counter[tuple[int, int]] = Counter()
        # By `id`, because equal functions of two files have equal code objects.
        self._partly_disabled_code: dict[int, CodeType] = {}
        self._last_trace: _AttemptTrace | None = None

    def start_attempt(self, attempt: Attempt) -> None:
        self._attempt_count += 1
        if self._attempt_count <= MAX_ATTEMPTS_PER_PROCESS:
            self._last_trace = self.traces[attempt.context] = _AttemptTrace(attempt)
            if self._attempt_count == 1:
                self._install_callbacks()
            self._enable_lines()

    def end_attempt(self, attempt: Attempt) -> None:
        self.traces.pop(attempt.context, None)
        self._last_trace = None

    def on_interrupt(self, attempt: Attempt) -> None:
        trace = self.traces.get(attempt.context)
        if trace is not None and len(attempt.interrupts) <= _MAX_INTERRUPT_COUNT:
            trace.hit_counts.clear()
            trace.line_count = trace.switch_count = 0
            self._enable_lines()

    def on_switch(self, origin: Any, target: Any) -> None:
        trace = self.traces.get(origin)
        if trace is not None and trace.switch_count < _MAX_SWITCH_COUNT:
            trace.record_wait(origin.gr_frame)
        trace = self.traces.get(target)
        if trace is not None and trace is not self._last_trace:
            self._last_trace = trace
            if (
                self._partly_disabled_code
                and self._switch_refresh_count < _MAX_SWITCH_REFRESH_COUNT
            ):
                self._switch_refresh_count += 1
                self._enable_lines()  # Another task may have disabled lines that this one needs.

    def _install_callbacks(self) -> None:
        if _monitoring is not None and _monitoring.get_tool(TOOL_ID) is None:
            events = _monitoring.events
            _monitoring.use_tool_id(TOOL_ID, "celery-timeout-lab")
            _monitoring.register_callback(TOOL_ID, events.PY_START, self._on_first_call)
            _monitoring.register_callback(TOOL_ID, events.LINE, self._on_line)
            _monitoring.set_events(TOOL_ID, events.PY_START)

    def _enable_lines(self) -> None:
        # `restart_events` would also undo what other tools, such as coverage, have disabled.
        for key in list(self._partly_disabled_code):
            if code := self._partly_disabled_code.pop(key, None):
                _monitoring.set_local_events(TOOL_ID, code, 0)
                _monitoring.set_local_events(TOOL_ID, code, _monitoring.events.LINE)

    def _on_first_call(self, code: CodeType, offset: int) -> Any:
        file = code.co_filename
        # Other names in angle brackets are those of generated code, as from attrs or SQLAlchemy.
        has_source = not file.startswith("<") or file.startswith("<cell ")
        if has_source and not code.co_name.startswith("<") and not stacks.is_library(file):
            _monitoring.set_local_events(TOOL_ID, code, _monitoring.events.LINE)
        return _monitoring.DISABLE

    def _on_line(self, code: CodeType, line: int) -> Any:
        try:
            trace = self.traces.get(attempts.get_execution_context())
            hit_counts = self._other_hit_counts if trace is None else trace.hit_counts
            hit_count = hit_counts[id(code), line] = hit_counts[id(code), line] + 1
            is_last_hit = hit_count == MAX_HITS_PER_LINE + 1
            if trace and trace.line_count < MAX_LINE_COUNT and hit_count <= MAX_HITS_PER_LINE + 1:
                trace.record_line(sys._getframe(1), is_last_hit)
        except RecursionError:  # The task may use the frames that recording would have needed.
            return None
        if hit_count <= MAX_HITS_PER_LINE:
            return None
        self._partly_disabled_code[id(code)] = code
        return _monitoring.DISABLE


line_recorder = LineRecorder()
