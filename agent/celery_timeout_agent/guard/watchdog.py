"""The native thread that samples the worker's main thread, also while the event loop is blocked."""

import gc
import math
import sys
import traceback
from time import monotonic
from types import FrameType
from typing import Any

from gevent.monkey import get_original

from . import registry
from .blocked_loop import BlockedLoopLog
from .deadlines import HEARTBEAT_SECONDS, NEAR_SECONDS
from .loops import LoopInterrupter
from .regex import RegexInterrupter

# Each sample takes the GIL from the tasks, so samples are rare while no deadline is near.
IDLE_INTERVAL_SECONDS = HEARTBEAT_SECONDS
NEAR_INTERVAL_SECONDS = 0.05  # While a deadline is near, or the event loop is blocked.
WAITING_INTERVAL_SECONDS = 0.025  # While an overdue task is waiting.
RUNNING_INTERVAL_SECONDS = 0.003  # While one is running.

_start_thread, _get_thread_id, _create_lock = get_original(
    "_thread", ["start_new_thread", "get_ident", "allocate_lock"]
)


class Watchdog:
    """It never logs, takes a task's lock or raises in a task. Create it in the main thread."""

    def __init__(
        self,
        blocked_loop_log: BlockedLoopLog,
        loops: LoopInterrupter | None,
        regexes: RegexInterrupter | None,
    ) -> None:
        self._blocked_loop_log, self._loops, self._regexes = blocked_loop_log, loops, regexes
        self._main_thread_id = _get_thread_id()
        self._is_stopped = False
        self._sleep_lock = _create_lock()  # Releasing it ends the watchdog's sleep.
        self._sleep_lock.acquire()
        self._sampled_at = monotonic()
        self._waits_sampled_at = -math.inf
        self._running_id: int | None = None  # Of the overdue execution that was running.

    def start(self) -> None:
        _start_thread(self._run, ())

    def wake(self) -> None:
        """Take the next sample now. Runs in the main thread."""
        if self._regexes:  # The task may start a regex before the watchdog gets the GIL.
            self._regexes.postpone_signal(0)
        if self._sleep_lock.locked():
            self._sleep_lock.release()

    def stop(self, **_: Any) -> None:
        self._is_stopped = True
        if self._regexes:
            self._regexes.close()

    def _run(self) -> None:
        has_failed = False
        while not self._is_stopped:
            interval, is_gc_enabled = NEAR_INTERVAL_SECONDS, gc.isenabled()
            # A collection would run the tasks' finalizers in this thread, where gevent's I/O fails.
            gc.disable()
            try:
                interval = self.take_sample()
            except Exception:  # One failed sample must not end the enforcement of all limits.
                if not has_failed:
                    traceback.print_exc(file=sys.__stderr__)
                has_failed = True
            if is_gc_enabled:
                gc.enable()
            self._sleep_lock.acquire(timeout=interval)

    def take_sample(self) -> float:
        """Sample the overdue tasks, and return the seconds until the next sample."""
        now, previous_at = monotonic(), self._sampled_at
        self._sampled_at = now
        self._blocked_loop_log.take_sample(self._get_running_frame, previous_at, now)
        includes_waits = now - self._waits_sampled_at >= WAITING_INTERVAL_SECONDS
        if includes_waits:
            self._waits_sampled_at = now
        next_deadline, watched_ids, running_id = math.inf, set(), None
        near_deadline = registry.find_near_deadline(now + NEAR_SECONDS)
        is_idle = not near_deadline and not self._blocked_loop_log.is_blocked
        for greenlet, execution in near_deadline:
            if not execution.is_overdue(now):
                if execution.deadlines.next_at > now:
                    next_deadline = min(next_deadline, execution.deadlines.next_at)
                continue
            is_running = registry.is_running(greenlet)
            # A child is watched only while it runs without yielding: it may be a background loop.
            if not is_running and greenlet is not execution.greenlet:
                continue
            watched_ids.add(id(greenlet))
            if is_running:
                running_id = id(execution)
                if running_id == self._running_id:
                    execution.deadlines.running_seconds += now - previous_at
            if is_running or includes_waits:
                frame = self._get_running_frame() if is_running else greenlet.gr_frame
                stack = execution.get_stack(frame)
                if is_running and registry.is_running(greenlet):
                    execution.record_stack(stack, now, is_running=True)
                if self._loops:
                    self._loops.take_sample(greenlet, execution, stack)
        self._running_id = running_id
        if self._loops:
            self._loops.retain_watches(watched_ids)
        seconds_to_deadline = 0 if running_id else next_deadline - now
        max_interval = IDLE_INTERVAL_SECONDS if is_idle else NEAR_INTERVAL_SECONDS
        if self._regexes:
            self._regexes.postpone_signal(min(seconds_to_deadline, 2 * max_interval))
        if watched_ids:
            max_interval = WAITING_INTERVAL_SECONDS
        return min(max(seconds_to_deadline, RUNNING_INTERVAL_SECONDS), max_interval)

    def _get_running_frame(self) -> FrameType | None:
        return sys._current_frames().get(self._main_thread_id)
