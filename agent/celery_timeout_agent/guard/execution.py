"""One execution of a task: raise its limits, and give Celery exactly one outcome."""

import contextvars
import math
import sys
from collections.abc import Callable
from time import monotonic
from types import FrameType
from typing import Any

import gevent
from billiard.einfo import ExceptionInfo
from celery.exceptions import Retry, TaskPredicate
from greenlet import GreenletExit, getcurrent

from . import interrupts, registry
from .deadlines import AFTER_HARD_LIMIT, BEFORE_LIMITS, NEAR_SECONDS, POLL_SECONDS, Deadlines
from .deferral import get_loop_deferral, get_wait_deferral, is_background_thread, is_in_hook
from .frames import CodeScope, walk_stack
from .interrupts import HardTimeLimit, LimitKind
from .timeout_log import log_timeout, logger
from .timeouts import Timeout
from .wait_watcher import WaitWatcher

_MIN_POLL_SECONDS = 0.002


class Execution:
    """The watchdog thread calls `is_overdue`, `get_stack` and `record_stack`, and nothing else."""

    deadlines: Deadlines
    greenlet: Any = None
    accepts_children = True
    _base: FrameType | None = None  # The task's frames are those inside this one.
    _wait_watcher: WaitWatcher | None = None
    _poll_interval = 0.0
    _log_context: contextvars.Context | None = None
    _child_raised_at = -math.inf
    _stopped_at = math.inf  # When the body ended.
    _body_error: Exception | None = None

    def __init__(
        self,
        name: str,
        task_id: str,
        limits: dict[LimitKind, Any],
        scope: CodeScope,
        grace: float,
        pool: Any,
        callbacks: dict[str, Any],
    ) -> None:
        self.name, self.id, self.scope = name, task_id, scope
        self._limits, self._grace, self._pool, self._callbacks = limits, grace, pool, callbacks
        self._timeouts: dict[LimitKind, Timeout] = {}
        # Every task reads these, and CPython reads a class-level default more slowly.
        self.is_in_body = False
        self._is_expired = False  # The outcome is a hard timeout, whatever the task does next.
        self._is_abandoned = False  # Celery has that outcome, although the task has not ended.
        self._timer: Any = None
        self._error: Any = None
        # For each child greenlet, the value of `deadlines.stage` when it was started.
        self.children: dict[Any, int] = {}

    # The life cycle, in the task's greenlet

    def run(self, target: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Call Celery's tracer, `target`. The limits end earlier, with the task's body."""
        hard, soft, now = self._limits["hard"], self._limits["soft"], monotonic()
        try:
            self.deadlines = Deadlines(now, hard, soft, self._grace)
        except (TypeError, ValueError):
            message = f"Time limits must be numbers, not {hard!r}, {soft!r}"
            self._error = _create_exception_info(ValueError(message))
            return None
        self.greenlet, self._base = getcurrent(), sys._getframe()
        registry.add_execution(self)
        try:
            if self.deadlines.first_at - now < NEAR_SECONDS:
                self.start_timer()
                registry.wake_watchdog()
            else:
                registry.awaiting_timer.add(self)
            return target(*args, **kwargs)
        except HardTimeLimit:
            if self._is_expired:
                return None
            # A hook was interrupted. The body's outcome is stored. Report it as the tracer does.
            error, runtime = self._body_error, monotonic() - now
            return (1, _create_exception_info(error), runtime) if error else (0, None, runtime)
        except gevent.Timeout as timeout:
            if not self._is_expired:
                self._error = _create_exception_info(_convert_own_timeout(timeout))
        finally:
            if self._base is not None:  # The body was not reached.
                self._stop_limits(monotonic())
            registry.awaiting_timer.discard(self)
            if self._timer is not None:
                self._close_timer()
            self._body_error = None

    def run_body(self, body: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        self._base, self.is_in_body = sys._getframe(), True
        result = None
        try:
            try:
                if self.deadlines.stage != AFTER_HARD_LIMIT:  # `before_start` may swallow that.
                    result = body(*args, **kwargs)
            finally:
                now = monotonic()
                self._is_expired = now >= self.deadlines.hard_at
                self._stop_limits(now)
            if isinstance(result, Retry):  # From `retry(throw=False)`.
                if self._is_expired:
                    raise result
            elif self._timeouts:
                self._raise_missed_soft_limit()
        except GreenletExit:  # The task was revoked, and Celery has reported that.
            self._is_expired = self._is_abandoned
            raise
        except gevent.Timeout as timeout:
            if not self._is_expired:
                self._body_error = _convert_own_timeout(timeout)
                raise self._body_error from timeout
            raise
        except Exception as error:
            # A retry or a replacement is already published, so a failure would be a second outcome.
            if isinstance(error, TaskPredicate):
                self._is_expired = self._is_abandoned
            if not self._is_expired:
                self._body_error = error
                raise
        if self._is_expired:
            raise HardTimeLimit(self._limits["hard"])
        return result

    def _raise_missed_soft_limit(self) -> None:
        """Fail a body that ran past its soft limit in library code and returned, as on prefork."""
        timeout = self._timeouts.get("soft")
        if timeout and timeout.was_uninterruptible and self.deadlines.stage == BEFORE_LIMITS:
            raise interrupts.create_exception("soft", self._limits["soft"])

    def report_outcome(self, result: Any) -> None:
        """Take the place of the pool's callback for `result`."""
        if self._is_abandoned:
            self._timeouts.clear()
            logger.warning("Task %s[%s], which was stuck, has ended", self.name, self.id)
            return
        try:
            if self._timeouts:
                self._log_timeouts()
        finally:
            if self._is_expired:
                self._callbacks["timeout_callback"](False, self._limits["hard"])
            elif self._error:
                self._callbacks["error_callback"](self._error)
            else:
                self._callbacks["callback"](result)

    def _stop_limits(self, now: float) -> None:
        registry.executions.pop(self.greenlet, None)
        self._base, self._stopped_at = None, now
        if self._is_expired:
            self._get_timeout("hard")
        if self._timeouts:
            self._close_wait_watcher()
            self._log_context = contextvars.copy_context()
            for timeout in list(self._timeouts.values()):
                timeout.record_stop(now)
            self._child_raised_at = now
        if self.children:
            self._release_children()
        else:
            self.accepts_children = False

    def _release_children(self) -> None:
        """Keep a timed-out task's children until none has been interrupted for the grace."""
        remaining_seconds = self._child_raised_at + self._grace - monotonic()
        if remaining_seconds > 0 and self.children:
            gevent.spawn_later(remaining_seconds, self._release_children)
            return
        self.accepts_children = False
        for child in list(self.children):
            registry.remove_child(child)

    # What is due

    def is_overdue(self, now: float) -> bool:
        """Return whether a limit is due, for the task or a child, or the hard limit has passed."""
        has_overdue_children = bool(self.children) and self.deadlines.stage > BEFORE_LIMITS
        return (
            has_overdue_children
            or now >= self.deadlines.hard_at
            or self._get_due_limit(now) is not None
        )

    def get_stack(self, frame: FrameType | None) -> list[FrameType]:
        return list(walk_stack(frame, self._base))

    def record_stack(self, stack: list[FrameType], now: float, *, is_running: bool) -> None:
        """Keep `stack` for the log, if it is the first since a limit became due."""
        kind = "hard" if now >= self.deadlines.hard_at else self._get_due_limit(now)
        if kind is not None and self._base is not None:
            self._get_timeout(kind).record_stack(stack, is_running=is_running)

    def _get_due_limit(self, now: float) -> LimitKind | None:
        kind = self.deadlines.get_due_limit(now)
        if kind == "soft" and not self.is_in_body:
            return None
        soft_timeout = self._timeouts.get("soft")
        if kind is None and soft_timeout is not None and now < self.deadlines.hard_at:
            return "soft" if soft_timeout.was_swallowed_by_library() else None
        return kind

    def _get_timeout(self, kind: LimitKind) -> Timeout:
        deadline = self.deadlines.hard_at if kind == "hard" else self.deadlines.soft_at
        return self._timeouts.get(kind) or self._timeouts.setdefault(
            kind, Timeout(kind, self._limits[kind], deadline, self.scope)
        )

    # Interrupting a task that is running

    def interrupt_loop(self, frame: FrameType, line: int | None) -> None:
        """Raise the limit that is due, if any, for the loop at `line` of the running `frame`."""
        current, now, deadlines = getcurrent(), monotonic(), self.deadlines
        is_handling = interrupts.is_handling_limit()
        is_after_grace = deadlines.is_hard_raised and deadlines.is_grace_over
        # A child that a limit's handler started is part of the cleanup, as the task itself is.
        child_stage = self.children.get(current, AFTER_HARD_LIMIT)
        is_expired_child = child_stage < AFTER_HARD_LIMIT and now >= deadlines.hard_at
        # After the grace, a loop that has dropped the timeout gets it again at once.
        is_hard_due = is_expired_child or (is_after_grace and not is_handling)
        kind = "hard" if is_hard_due else self._get_due_limit(now)
        if kind is None and child_stage == BEFORE_LIMITS < deadlines.stage:
            kind = "soft"
        if kind is None:
            return
        stack, cleanup_seconds = self.get_stack(frame), 0 if is_after_grace else self._grace
        seconds = get_loop_deferral(stack, line, self.scope, cleanup_seconds)
        if current is not self.greenlet:
            if is_background_thread(stack, self.get_stack(self.greenlet.gr_frame)):
                return
            seconds = max(seconds, cleanup_seconds if is_handling else 0)
        if deadlines.defer_limit(seconds):
            return
        self.record_stack(stack, now, is_running=True)
        if current is self.greenlet:
            raise self._prepare_raise(kind, stack, now)
        raise self._prepare_child_raise(kind, now)

    def _prepare_child_raise(self, kind: LimitKind, now: float) -> BaseException:
        self._child_raised_at = now
        # The task must get its own exception before it can get this one from `child.get()`.
        gevent.get_hub().loop.run_callback(self._interrupt_wait)
        exception = interrupts.create_exception(kind, self._limits[kind])
        interrupts.notify_listeners(getcurrent(), exception)
        return exception

    def _prepare_raise(self, kind: LimitKind, stack: list[FrameType], now: float) -> BaseException:
        self._close_wait_watcher()
        exception = interrupts.create_exception(kind, self._limits[kind])
        timeout = self._get_timeout(kind)
        if kind == "soft" and timeout.exception is None:
            gevent.spawn_raw(self._callbacks["timeout_callback"], True, self._limits["soft"])
        timeout.record_raise(exception, stack, now)
        if kind == "hard" and not self.deadlines.is_hard_raised:
            self._is_expired, self._poll_interval = True, 0.0
        self.deadlines.record_raise(kind, now)
        interrupts.notify_listeners(self.greenlet, exception)
        return exception

    # Interrupting a task that is waiting, from the hub

    def start_timer(self) -> None:
        self._set_timer(self.deadlines.first_at - monotonic())

    def _on_timer(self) -> None:
        if self.greenlet not in registry.executions:
            if self._stopped_at < math.inf:  # Otherwise this is a forked process.
                self._interrupt_hook()
            return
        self.deadlines.record_poll(self._poll_interval)
        try:
            self._interrupt_wait()
        finally:
            if self.greenlet in registry.executions:
                if self.deadlines.is_grace_over and not self._is_abandoned:
                    self._abandon_task()
                self._schedule_poll()

    def _interrupt_wait(self) -> None:
        now = monotonic()
        kind = self._get_due_limit(now)
        if kind is None or self.greenlet not in registry.executions:
            return
        stack = self.get_stack(self.greenlet.gr_frame)
        self.record_stack(stack, now, is_running=False)
        if not self.deadlines.defer_limit(get_wait_deferral(stack, kind, self.scope, self._grace)):
            exception = self._prepare_raise(kind, stack, now)
            del stack  # The task's frames must not outlive their calls.
            self.greenlet.throw(exception)
            return
        if kind == "hard":
            self.deadlines.start_grace()
        if self._wait_watcher is None:
            self._wait_watcher = WaitWatcher(self.greenlet, self._interrupt_wait)

    def _interrupt_hook(self) -> None:
        """Keep Celery's hard limit on hooks such as `on_success`, with the grace added."""
        delay = max(self.deadlines.hard_at, self._stopped_at) + self._grace - monotonic()
        self._set_timer(delay if delay > 0 else self._grace)
        stack = self.get_stack(self.greenlet.gr_frame)
        if delay <= 0 and is_in_hook(stack, self.scope):
            self._get_timeout("hard").record_hook(stack)
            del stack
            exception = HardTimeLimit(self._limits["hard"])
            interrupts.notify_listeners(self.greenlet, exception)
            self.greenlet.throw(exception)

    def _schedule_poll(self) -> None:
        now, soft_timeout = monotonic(), self._timeouts.get("soft")
        delay = self.deadlines.next_at - now
        if delay <= 0 or (soft_timeout is not None and soft_timeout.is_in_library()):
            # The interval grows, because every task in the pool may be overdue at once.
            interval = min(max(2 * self._poll_interval, _MIN_POLL_SECONDS), POLL_SECONDS)
            bounds = interval, self.deadlines.hard_at - now, self.deadlines.remaining_grace
            self._poll_interval = delay = min(bound for bound in bounds if bound > 1e-9)
        else:
            self._poll_interval = 0.0
        self._set_timer(delay)

    def _set_timer(self, delay: float) -> None:
        self._close_timer()
        if delay < math.inf:
            self._timer = gevent.get_hub().loop.timer(max(delay, 0), priority=-1)
            self._timer.start(self._on_timer, update=True)

    def _close_timer(self) -> None:
        if self._timer is not None:
            self._timer.close()
            self._timer = None

    def _close_wait_watcher(self) -> None:
        if self._wait_watcher is not None:
            self._wait_watcher.close()
            self._wait_watcher = None

    # Reporting. Logging takes locks, so it never runs in the hub.

    def _abandon_task(self) -> None:
        """Fail a task that has outlived its grace, and give its pool slot to another."""
        self._is_expired = self._is_abandoned = True
        timeout = self._get_timeout("hard")
        timeout.record_stop(monotonic())
        timeout.record_abandonment(self.get_stack(self.greenlet.gr_frame))
        self._log_context = (self.greenlet.gr_context or contextvars.Context()).copy()
        gevent.spawn(self._report_abandoned)

    def _report_abandoned(self) -> None:
        try:
            try:
                self._log_timeouts()
            finally:
                self._callbacks["timeout_callback"](False, self._limits["hard"])
        finally:
            self._pool.discard(self.greenlet)

    def _log_timeouts(self) -> None:
        timeouts, self._timeouts = self._timeouts, {}
        context, self._log_context = self._log_context or contextvars.Context(), None
        for timeout in list(timeouts.values()):
            # Error trackers keep the current task in context variables.
            context.run(log_timeout, self.name, self.id, timeout, is_failed=self._is_expired)


def _create_exception_info(error: Exception) -> Any:
    try:
        raise error
    except Exception:
        return ExceptionInfo()


def _convert_own_timeout(timeout: BaseException) -> Exception:
    # A built-in type, so that a client without gevent can deserialize it.
    return TimeoutError(f"The task's own gevent.Timeout ({timeout}) was not caught")
