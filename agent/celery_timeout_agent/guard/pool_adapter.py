"""Take over the limits of the tasks that Celery sends to its gevent pool."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from celery.app.trace import task_has_custom
from greenlet import getcurrent

from . import registry
from .execution import Execution
from .frames import CodeScope
from .interrupts import LimitKind


class _GuardedTask(NamedTuple):
    task: Any
    scope: CodeScope
    # Celery reads these when it builds the task's strategy, and offers them with every call.
    initial_hard: Any
    initial_soft: Any


class PoolAdapter:
    def __init__(
        self, consumer: Any, grace: float, protect: tuple[str, ...], interruptible: tuple[str, ...]
    ) -> None:
        self._app, self._pool, self._grace = consumer.app, consumer.pool, grace
        self._get_scope = functools.cache(lambda name: CodeScope(name, protect, interruptible))
        self._tasks: dict[str, _GuardedTask] = {}
        self._apply_in_pool, self._pool.on_apply = self._pool.on_apply, self._apply_task
        self._update_strategies = consumer.update_strategies
        consumer.update_strategies = self._wrap_tasks

    def _wrap_tasks(self) -> None:
        for name, task in self._app.tasks.items():
            if name not in self._tasks or self._tasks[name].task is not task:
                # Celery calls one of these two as the body.
                if task_has_custom(task, "__call__"):
                    type(task).__call__ = _wrap_body(name, type(task).__call__)
                else:
                    task.run = _wrap_body(name, task.run)
            scope = self._get_scope(task.__module__.partition(".")[0])
            self._tasks[name] = _GuardedTask(task, scope, task.time_limit, task.soft_time_limit)
        self._update_strategies()

    def _apply_task(self, target: Any, args: Any, kwargs: Any, **options: Any) -> Any:
        name = args[0] if args and "correlation_id" in options else None
        if not isinstance(name, str) or name not in self._tasks:
            # A custom strategy has its own calling convention. The pool's own limit still applies.
            return self._apply_in_pool(target, args, kwargs, **options)
        guarded_task = self._tasks[name]
        limits = self._resolve_limits(guarded_task, args[2], options)
        execution = Execution(
            name, args[1], limits, guarded_task.scope, self._grace, self._pool._pool, options
        )
        # With a timeout of 0 the pool starts no timer. With None it would use the worker's limit.
        return self._apply_in_pool(
            execution.run,
            (target, *args),
            kwargs,
            callback=execution.report_outcome,
            accept_callback=options.get("accept_callback"),
            timeout=0,
        )

    def _resolve_limits(
        self, guarded_task: _GuardedTask, request: Any, options: dict[str, Any]
    ) -> dict[LimitKind, Any]:
        """Return each limit: the call's, or else the task's current one, or else the worker's."""
        task, _, initial_hard, initial_soft = guarded_task
        sent_hard, sent_soft = request.get("timelimit") or (None, None)
        hard, soft = options.get("timeout"), options.get("soft_timeout")
        # Remote control changes the task's limits, but not those that Celery offers.
        if not sent_hard and hard == initial_hard:
            hard = task.time_limit
        if not sent_soft and soft == initial_soft:
            soft = task.soft_time_limit
        return {
            "hard": hard or self._pool.timeout,
            "soft": soft or self._pool.options.get("soft_timeout"),
        }


def _wrap_body(name: str, body: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(body)
    def run_guarded_body(*args: Any, **kwargs: Any) -> Any:
        execution = registry.executions.get(getcurrent())
        if execution is None or execution.is_in_body or execution.name != name:
            return body(*args, **kwargs)  # The task is called as a function.
        return execution.run_body(body, args, kwargs)

    return run_guarded_body
