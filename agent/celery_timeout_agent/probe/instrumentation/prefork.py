"""Record the prefork pool's child processes, and the signals that enforce its limits."""

import faulthandler
import functools
import os
import signal
from types import FrameType
from typing import Any

import billiard
from billiard import pool
from celery.concurrency.prefork import TaskPool

from ...protocol import InterruptRole
from ..event_log import event_log
from ..stacks import DUMP_SIGNAL
from . import interrupts


def register_stack_dump(signum: int, directory: str, chain: bool = False) -> None:
    """Dump the stack on `signum`, from C, which works even in a call that holds the GIL."""
    path = os.path.join(directory, f"{os.getpid()}.stack")
    descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    faulthandler.register(signum, descriptor, all_threads=False, chain=chain)
    if chain:
        # faulthandler sets SA_RESTART, which would delay the Python handler.
        signal.siginterrupt(signum, True)


def install(worker_name: str, run_directory: str) -> None:
    original_after_fork, original_kill = pool.Worker.after_fork, pool.TimeoutHandler._trywaitkill

    @functools.wraps(original_after_fork)
    def initialize_child(child: Any) -> None:
        original_after_fork(child)
        _instrument_signal(signal.SIGTERM, "terminate")
        _instrument_signal(pool.SIG_SOFT_TIMEOUT, "soft")
        register_stack_dump(signal.SIGTERM, run_directory, chain=True)
        register_stack_dump(DUMP_SIGNAL, run_directory)
        event_log.emit({"kind": "process-started", "worker": worker_name, "pid": os.getpid()})

    @functools.wraps(original_kill)
    def kill_child(handler: Any, child: Any) -> None:
        original_kill(handler, child)
        event_log.emit({"kind": "process-ended", "pid": child.pid, "killed": True})

    pool.Worker.after_fork = initialize_child
    pool.TimeoutHandler._trywaitkill = kill_child
    _force_fork(worker_name)


def _force_fork(worker_name: str) -> None:
    """Fork the pool's children, because only then do they inherit the probe and the isolation."""
    original_start = TaskPool.on_start

    # This runs after the app's imports, which may call `billiard.set_start_method`.
    @functools.wraps(original_start)
    def start_pool(task_pool: Any) -> None:
        # Celery clears `forking_enable` for `worker_pool_start_method` and its command-line flag.
        method = billiard.get_start_method() if task_pool.forking_enable else "spawn"
        if method != "fork":
            event_log.emit(
                {"kind": "start-method-replaced", "worker": worker_name, "method": method}
            )
            task_pool.forking_enable = True
            billiard.set_start_method("fork", force=True)
        original_start(task_pool)

    TaskPool.on_start = start_pool


def _instrument_signal(signum: int, role: InterruptRole) -> None:
    original_handler = signal.getsignal(signum)
    if not callable(original_handler):
        return

    def handle_signal(signum: int, frame: FrameType | None) -> None:
        try:
            original_handler(signum, frame)
        except BaseException as exception:
            interrupts.trace_interrupt(exception, role, frame)
            raise

    signal.signal(signum, handle_signal)
