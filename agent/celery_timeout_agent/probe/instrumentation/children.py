"""Record the greenlets, threads and processes that a task starts."""

import concurrent.futures
import functools
import itertools
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

from ...protocol import ChildKind
from .. import attempts, stacks
from ..event_log import event_log

_child_numbers = itertools.count()
# These start children on behalf of their caller.
_SPAWNING_PACKAGES = {
    "_lab_agent",
    "billiard",
    "celery_timeout_agent",
    "eventlet",
    "gevent",
    "multiprocessing",
    "subprocess",
}


class ChildRecorder:
    def __init__(self, attempt: attempts.Attempt, kind: ChildKind, caller: FrameType) -> None:
        self.attempt = attempt
        self.kind = kind
        self.key = f"{os.getpid()}.{next(_child_numbers)}"
        self.stack = stacks.describe_stack(caller)
        # A library's child, or a daemon thread, may be meant to outlive the task.
        self.background = stacks.is_library(caller.f_code.co_filename)

    def record_start(self, pid: int | None = None) -> None:
        event_log.emit(
            {
                "kind": "spawned",
                "attempt": self.attempt.number,
                "child": self.key,
                "what": self.kind,
                "stack": self.stack,
                "background": self.background,
                "pid": pid,
            }
        )

    def record_end(self, context: Any) -> None:
        attempts.by_context.pop(context, None)
        event_log.emit({"kind": "child-ended", "child": self.key})

    def wrap_target(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Wrap a `function` that another thread will call."""

        def run_target(*args: Any, **kwargs: Any) -> Any:
            context = attempts.get_execution_context()
            attempts.by_context[context] = self.attempt
            self.record_start()
            try:
                return function(*args, **kwargs)
            finally:
                self.record_end(context)

        return run_target


def install() -> None:
    _instrument_threads()
    _instrument_thread_pool(concurrent.futures.ThreadPoolExecutor, "submit")
    _instrument_processes()
    if "gevent" in sys.modules:
        import gevent.threadpool

        gevent.Greenlet.add_spawn_callback(_on_greenlet_spawn)
        _instrument_thread_pool(gevent.threadpool.ThreadPool, "spawn")


def _create_recorder(kind: ChildKind, ignored_callers: tuple[str, ...]) -> ChildRecorder | None:
    """Return None outside a task, or if a module in `ignored_callers` is starting the child."""
    attempt = attempts.get_current_attempt()
    if attempt is None:
        return None
    frame = sys._getframe(1)
    while True:
        module = frame.f_globals.get("__name__") or ""
        if module.startswith(ignored_callers):
            return None
        if module.partition(".")[0] not in _SPAWNING_PACKAGES or frame.f_back is None:
            return ChildRecorder(attempt, kind, frame)
        frame = frame.f_back


def _on_greenlet_spawn(greenlet: Any) -> None:
    child = _create_recorder("greenlet", ("threading", "gevent.subprocess", "gevent.threadpool"))
    if child is not None:
        attempts.by_context[greenlet] = child.attempt
        child.record_start()
        greenlet.rawlink(child.record_end)


def _instrument_threads() -> None:
    original_start = threading.Thread.start

    @functools.wraps(original_start)
    def start_thread(thread: Any) -> None:
        # An executor's threads are idle between jobs, so its jobs are recorded instead.
        child = _create_recorder("thread", ("concurrent.futures", "multiprocessing"))
        if child is not None and not (thread.daemon and child.background):
            child.background |= thread.daemon
            thread.run = child.wrap_target(thread.run)
        original_start(thread)

    threading.Thread.start = start_thread  # type: ignore[method-assign,assignment]


def _instrument_thread_pool(pool_class: type, method_name: str) -> None:
    original_submit = getattr(pool_class, method_name)

    @functools.wraps(original_submit)
    def submit_job(pool: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        child = _create_recorder("thread", ("gevent.resolver",))
        target = child.wrap_target(function) if child else function
        return original_submit(pool, target, *args, **kwargs)

    setattr(pool_class, method_name, submit_job)


def _instrument_processes() -> None:
    """Record where a process starts. The lab's process monitor records when it ends."""
    original_init = subprocess.Popen.__init__

    def record_process(pid: int | None, ignored_callers: tuple[str, ...] = ()) -> None:
        child = _create_recorder("subprocess", ignored_callers)
        if child is not None:
            child.record_start(pid)

    @functools.wraps(original_init)
    def init_popen(process: Any, *args: Any, **kwargs: Any) -> None:
        original_init(process, *args, **kwargs)
        record_process(process.pid)

    def wrap_system_call(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def start_process(*args: Any, **kwargs: Any) -> Any:
            record_process(None, ("subprocess", "gevent.subprocess"))
            return function(*args, **kwargs)

        return start_process

    subprocess.Popen.__init__ = init_popen  # type: ignore[method-assign,assignment]
    for name in "system", "fork", "posix_spawn", "posix_spawnp":
        setattr(os, name, wrap_system_call(getattr(os, name)))
