"""Record which task is running on the event loop of a gevent or eventlet pool."""

import itertools
import sys
from collections import deque
from collections.abc import Callable
from time import monotonic
from typing import Any

from ...protocol import TimeSliceRow
from ..attempts import Attempt, by_context
from ..event_log import event_log
from . import interrupts
from .lines import line_recorder


class EventLoopTracker:
    """Records each time slice that a task gets.

    The loop runs no timer between slices of the same iteration, as after `gevent.sleep(0)`.
    """

    def __init__(self) -> None:
        self.installed = False
        self.running_attempt: Attempt | None = None
        self.slice_started_at = 0.0
        # When the running attempt got its first slice of this iteration.
        self.blocking_since = 0.0
        # When Celery started each greenlet's timer, on the event log's clock.
        self.timer_start_times: dict[Any, float] = {}
        self._last_attempt: Attempt | None = None
        self._last_iteration = -1
        self._time_slices: deque[TimeSliceRow] = deque()
        self._get_iteration: Callable[[], int] = itertools.count().__next__
        self._pending_timeout: BaseException | None = None

    def install(self, pool: str) -> None:
        import greenlet

        self.installed = True
        self._previous_tracer = greenlet.settrace(self._on_switch)
        if pool == "gevent":
            self._instrument_gevent()

    def record_switch(self, attempt: Attempt | None) -> None:
        """End the current time slice, and start one for `attempt`."""
        now = monotonic()
        if self.running_attempt is not None:
            row = self.running_attempt.number, self.slice_started_at, now, self._last_iteration
            self._time_slices.append(row)
        if attempt is not None:
            iteration = self._get_iteration()
            if attempt is not self._last_attempt or iteration != self._last_iteration:
                self._last_attempt, self._last_iteration = attempt, iteration
                self.blocking_since = now
        self.running_attempt, self.slice_started_at = attempt, now

    def flush_time_slices(self) -> None:
        """Emit the buffered slices. The sampler's thread calls this, so a switch stays cheap."""
        epoch = event_log.epoch
        time_slices = [self._time_slices.popleft() for _ in range(len(self._time_slices))]
        if time_slices:
            rows = [
                (number, round(start - epoch, 5), round(end - epoch, 5), iteration)
                for number, start, end, iteration in time_slices
            ]
            event_log.emit({"kind": "turns", "turns": rows})

    def _on_switch(self, event: str, greenlets: tuple[Any, Any]) -> None:
        attempt = by_context.get(greenlets[1])
        if attempt is not None or self.running_attempt is not None:
            self.record_switch(attempt)
        if line_recorder.traces:
            line_recorder.on_switch(*greenlets)
        if event == "throw" and self._pending_timeout is not None:
            # Tracing starts here, not in the hub: Python 3.12 traces only frames on the stack.
            timeout, self._pending_timeout = self._pending_timeout, None
            interrupts.trace_interrupt(timeout, "hard", sys._getframe())
        if self._previous_tracer is not None:
            self._previous_tracer(event, greenlets)

    def _instrument_gevent(self) -> None:
        import gevent
        from celery.concurrency.gevent import apply_timeout

        loop = gevent.get_hub().loop
        if hasattr(loop, "iteration"):  # libuv does not count its iterations.
            self._get_iteration = lambda: loop.iteration
        original_enter, original_expire = gevent.Timeout.__enter__, gevent.Timeout._on_expiration
        apply_timeout_code = apply_timeout.__code__

        def __enter__(timeout: Any) -> Any:
            if sys._getframe(1).f_code is apply_timeout_code:
                timeout.is_time_limit = True
                self.timer_start_times[gevent.getcurrent()] = event_log.get_time()
            return original_enter(timeout)

        def _on_expiration(timeout: Any, target: Any, exception: BaseException) -> None:
            if getattr(timeout, "is_time_limit", False):
                self._pending_timeout = exception
                self.timer_start_times.pop(target, None)
            original_expire(timeout, target, exception)

        gevent.Timeout.__enter__ = __enter__
        gevent.Timeout._on_expiration = _on_expiration


loop_tracker = EventLoopTracker()
