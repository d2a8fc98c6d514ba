"""Find the greenlets that work for a task, so that its limits apply to their loops.

A greenlet that a library starts is never a child: other tasks may depend on it.
"""

import functools
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from types import CodeType
from typing import Any

import gevent
from greenlet import getcurrent

from . import registry
from .execution import Execution
from .frames import get_module, is_in_packages, walk_stack

# These start greenlets on behalf of their caller.
_SPAWNING_PACKAGES = ("gevent", "threading")


def track_children() -> None:
    gevent.Greenlet.add_spawn_callback(_on_spawn)
    original_submit: Callable[..., Any] = ThreadPoolExecutor.submit
    hub = gevent.get_hub()

    # An executor's greenlet may serve many tasks, so it is a child only during a task's own job.
    @functools.wraps(original_submit)
    def submit_job(executor: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        execution = _find_parent(("concurrent.futures", *_SPAWNING_PACKAGES))
        if execution is not None:
            function = _wrap_job(function, execution, hub)
        return original_submit(executor, function, *args, **kwargs)

    ThreadPoolExecutor.submit = submit_job  # type: ignore[method-assign]


def _on_spawn(child: Any) -> None:
    current = getcurrent()
    if current not in registry.executions and current not in registry.child_owners:
        return  # The fast path, for the greenlet that the pool starts for each task.
    execution = _find_parent(_SPAWNING_PACKAGES)
    if execution is not None:
        registry.add_child(child, execution, _get_stage(execution))
        child.rawlink(registry.remove_child)


def _wrap_job(function: Callable[..., Any], execution: Execution, hub: Any) -> Callable[..., Any]:
    stage = _get_stage(execution)

    def run_job(*args: Any, **kwargs: Any) -> Any:
        current = getcurrent()
        if current.parent is not hub or not execution.accepts_children:
            return function(*args, **kwargs)
        registry.add_child(current, execution, stage)
        try:
            return function(*args, **kwargs)
        finally:
            registry.remove_child(current)

    return run_job


def _get_stage(execution: Execution) -> int:
    return execution.children.get(getcurrent(), execution.deadlines.stage)


def _find_parent(transparent_packages: tuple[str, ...]) -> Execution | None:
    """Return the current execution if its application code made the call, and not a library."""
    execution = registry.get_owner(getcurrent())
    if execution is None:
        return None
    # Tracing tools replace these two methods with wrappers.
    wrappers = [*_unwrap_code(threading.Thread.start), *_unwrap_code(ThreadPoolExecutor.submit)]
    for frame in walk_stack(sys._getframe()):
        is_transparent = is_in_packages(get_module(frame), transparent_packages)
        if not is_transparent and frame.f_code not in wrappers:
            return execution if execution.scope.is_application(frame) else None
    return execution  # A child that gevent runs for the task, such as the one behind `Pool.map`.


def _unwrap_code(function: Any) -> Iterator[CodeType]:
    """Yield the code of each wrapper around `function`, without that of the original."""
    while hasattr(function, "__wrapped__"):
        if hasattr(function, "__code__"):
            yield function.__code__
        function = function.__wrapped__
