"""A worker's parent process. It reaps orphans, and records the worker's exit and CPU waits."""

import os
import signal

from ..protocol import LaunchRequest
from . import unpatched
from .event_log import event_log
from .linux import become_subreaper, read_scheduler_times

INTERVAL_SECONDS = 0.02
# Shorter delays are normal scheduling, and cannot change a finding.
MIN_CPU_WAIT_SECONDS = 0.005
MIN_STALL_SECONDS = 0.1


def fork_worker(request: LaunchRequest) -> None:
    """Fork, and return in the child. The parent monitors it, and exits after its descendants."""
    os.setsid()
    become_subreaper()
    unpatched.signal(signal.SIGCHLD, signal.SIG_DFL)
    event_log.open(request["event_log_path"], request["epoch"])
    log_fd = os.open(request["log_path"], os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    null_fd = os.open(os.devnull, os.O_RDONLY)
    for source_fd, target_fd in (null_fd, 0), (log_fd, 1), (log_fd, 2):
        os.dup2(source_fd, target_fd)
    os.close(log_fd)
    os.close(null_fd)
    worker_pid = unpatched.fork()
    if worker_pid:
        try:
            _monitor_worker(request["worker_name"], worker_pid)
        finally:
            os._exit(0)


def _monitor_worker(worker_name: str, worker_pid: int) -> None:
    """Loop until no child is left, when `waitpid` raises `ChildProcessError`."""
    checked_at, previous_wait = event_log.get_time(), 0.0
    while True:
        pid, status = unpatched.waitpid(-1, os.WNOHANG)
        if pid == worker_pid:
            code = os.waitstatus_to_exitcode(status)
            event_log.emit({"kind": "worker-exited", "worker": worker_name, "code": code})
        if pid:
            continue
        unpatched.sleep(INTERVAL_SECONDS)
        now, total_wait = event_log.get_time(), read_scheduler_times(worker_pid).waiting
        stall, wait = now - checked_at - INTERVAL_SECONDS, total_wait - previous_wait
        if stall > MIN_STALL_SECONDS:
            event_log.emit({"kind": "stall", "seconds": round(stall, 3)})
        if wait > MIN_CPU_WAIT_SECONDS:
            event_log.emit({"kind": "cpu-wait", "worker": worker_name, "seconds": round(wait, 3)})
        checked_at, previous_wait = now, total_wait
