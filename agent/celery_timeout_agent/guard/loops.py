"""Interrupt the long-running loops of overdue tasks, through `sys.monitoring` (Python 3.12+).

The watchdog thread samples the stacks of overdue tasks, and enables events on the code of their
application frames. The callbacks run in the task, and make every decision again there.

The exception is raised from an INSTRUCTION event. From a JUMP event it would skip `with` and
`finally` blocks on Python 3.12 and 3.13, and LINE events do not occur in a one-line loop.
"""

import inspect
import sys
from time import monotonic, process_time
from types import CodeType, FrameType
from typing import Any, NamedTuple

from greenlet import getcurrent

from . import registry
from .bytecode import find_checkpoints
from .execution import Execution

# A frame is long-running after this much CPU time, so a pause of the process does not count.
MIN_CPU_SECONDS = 0.025
# The same for a frame whose calls block without using the CPU.
MIN_WALL_SECONDS = 0.25
# A task can lose the GIL between pausing a checkpoint and disabling it, and the watchdog then
# resumes it too early. All checkpoints are therefore enabled again at this interval.
REFRESH_SECONDS = 0.025

# Debuggers, coverage tools and profilers have 0 to 2, and the lab's probe takes 3.
TOOL_IDS = (4, 5, 3)
_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_monitoring: Any = getattr(sys, "monitoring", None)


class _Instant(NamedTuple):
    wall: float
    cpu: float


class _Watch:
    """What the watchdog has seen of one greenlet.

    It holds ids, since a reference to a frame would keep its locals, and finalize them in the
    watchdog thread. An id can be reused, so the start of a call deletes its entry.
    """

    def __init__(self) -> None:
        self.first_seen: dict[tuple[int, int], _Instant] = {}
        # For each generator's frame: its consumer's instruction, and since when it has been there.
        self.consumed_since: dict[tuple[int, int], tuple[int, _Instant]] = {}
        # By the code's id, because equal code objects are instrumented separately.
        self.events: dict[int, tuple[CodeType, int]] = {}


class LoopInterrupter:
    def __init__(self) -> None:
        """Claim a tool id. Raise `RuntimeError` with the reason if that is impossible."""
        if _monitoring is None:
            raise RuntimeError("that needs Python 3.12 or later")
        free_ids = [tool_id for tool_id in TOOL_IDS if _monitoring.get_tool(tool_id) is None]
        if not free_ids:
            raise RuntimeError(f"other tools use the sys.monitoring ids {sorted(TOOL_IDS)}")
        self._tool_id = free_ids[0]
        self._start_event = _monitoring.events.PY_START
        self._all_events = self._start_event | _monitoring.events.INSTRUCTION
        self._watches: dict[int, _Watch] = {}  # By the greenlet's id.
        self._enabled: dict[int, tuple[CodeType, int]] = {}
        self._paused_code_ids: set[int] = set()
        self._refreshed_at = 0.0
        _monitoring.use_tool_id(self._tool_id, "celery.guard")
        _monitoring.register_callback(self._tool_id, self._start_event, self._on_call)
        _monitoring.register_callback(
            self._tool_id, _monitoring.events.INSTRUCTION, self._on_instruction
        )

    # In the watchdog thread

    def take_sample(self, greenlet: Any, execution: Execution, stack: list[FrameType]) -> None:
        watch = self._watches.setdefault(id(greenlet), _Watch())
        now = _get_instant()
        is_consumer_long_running = True
        for frame in filter(execution.scope.is_application, reversed(stack)):
            code = frame.f_code
            if id(code) not in watch.events:
                self._enable_events(watch, code, self._start_event)
            first_seen = watch.first_seen.setdefault(_get_key(frame), now)
            is_long_running = _has_lasted(first_seen, execution)
            if not code.co_flags & _RESUMABLE:
                is_consumer_long_running = is_long_running
            if is_consumer_long_running and watch.events[id(code)][1] != self._all_events:
                find_checkpoints(code)  # Fills the cache.
                self._enable_events(watch, code, self._all_events)

    def retain_watches(self, greenlet_ids: set[int]) -> None:
        """Stop watching all other greenlets, and enable the checkpoints that were paused."""
        if not self._watches:
            return
        self._watches = {key: watch for key, watch in self._watches.items() if key in greenlet_ids}
        required: dict[int, int] = {}
        for watch in self._watches.values():
            for code_id, (_, events) in watch.events.items():
                required[code_id] = required.get(code_id, 0) | events
        if monotonic() - self._refreshed_at >= REFRESH_SECONDS:
            self._refreshed_at = monotonic()
            self._paused_code_ids.update(self._enabled)
        for code_id, (code, _) in list(self._enabled.items()):
            events = required.get(code_id, 0)
            if code_id in self._paused_code_ids:
                self._paused_code_ids.discard(code_id)
                self._set_events(code, events & self._start_event)
            self._set_events(code, events)

    def _enable_events(self, watch: _Watch, code: CodeType, events: int) -> None:
        watch.events[id(code)] = code, events
        self._set_events(code, events | self._get_events(code))

    def _get_events(self, code: CodeType) -> int:
        return self._enabled.get(id(code), (code, 0))[1]

    def _set_events(self, code: CodeType, events: int) -> None:
        if events != self._get_events(code):
            _monitoring.set_local_events(self._tool_id, code, events)
            self._enabled[id(code)] = code, events
            if not events:
                del self._enabled[id(code)]

    # In the task

    def is_interruptible(self, frame: FrameType, execution: Execution) -> bool:
        """Return whether the running `frame` is long-running, and has its checkpoints enabled."""
        watch = self._watches.get(id(getcurrent()))
        if watch is None or self._get_events(frame.f_code) != self._all_events:
            return False
        if not frame.f_code.co_flags & _RESUMABLE:
            return _has_lasted(watch.first_seen.get(_get_key(frame)), execution)
        # An exception ends a generator for good, and tasks may share it. So it is interrupted only
        # if its consumer stays in one call, such as `sum()`, and reaches no checkpoint of its own.
        callers = filter(execution.scope.is_application, execution.get_stack(frame))
        consumer = next(
            (caller for caller in callers if not caller.f_code.co_flags & _RESUMABLE), None
        )
        if consumer and not _has_lasted(watch.first_seen.get(_get_key(consumer)), execution):
            return False
        offset, key = consumer.f_lasti if consumer else -1, _get_key(frame)
        if key not in watch.consumed_since or watch.consumed_since[key][0] != offset:
            watch.consumed_since[key] = offset, _get_instant()
        return _has_lasted(watch.consumed_since[key][1], execution)

    def _on_call(self, code: CodeType, offset: int) -> None:
        watch = self._watches.get(id(getcurrent()))
        if watch is None:
            return
        frame = sys._getframe(1)
        watch.first_seen.pop(_get_key(frame), None)
        watch.consumed_since.pop(_get_key(frame), None)
        # Recursion is a loop too, and each recursive call starts an iteration.
        caller, execution = frame.f_back, registry.get_owner(getcurrent())
        is_recursive = caller is not None and caller.f_code is code
        if caller and execution and is_recursive and self.is_interruptible(caller, execution):
            execution.interrupt_loop(caller, caller.f_lineno)

    def _on_instruction(self, code: CodeType, offset: int) -> Any:
        checkpoints = find_checkpoints(code)
        if offset in checkpoints:
            frame, execution = sys._getframe(1), registry.get_owner(getcurrent())
            if execution is not None and id(getcurrent()) in self._watches:
                if not self.is_interruptible(frame, execution):
                    return None  # An outer call of the same function may be.
                execution.interrupt_loop(frame, checkpoints[offset])
            # Nothing is due here, so let the loop run at full speed until the next sample.
            self._paused_code_ids.add(id(code))
        return _monitoring.DISABLE


def _get_key(frame: FrameType) -> tuple[int, int]:
    return id(frame), id(frame.f_code)


def _get_instant() -> _Instant:
    return _Instant(monotonic(), process_time())


def _has_lasted(since: _Instant | None, execution: Execution) -> bool:
    if since is None:
        return False
    now, is_in_grace = _get_instant(), execution.deadlines.is_hard_raised
    if now.wall - since.wall >= (MIN_CPU_SECONDS if is_in_grace else MIN_WALL_SECONDS):
        return True
    # Other threads add to the process's CPU time.
    return min(now.cpu - since.cpu, now.wall - since.wall) >= MIN_CPU_SECONDS
