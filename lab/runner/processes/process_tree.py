"""Find and kill the descendants of a process that the lab started."""

import os
import signal
from contextlib import suppress

import psutil

from lab.polling import wait_until


def is_alive(pid: int) -> bool:
    try:
        return bool(psutil.Process(pid).status() != psutil.STATUS_ZOMBIE)
    except psutil.Error:
        return False


def find_descendants(pid: int) -> list[psutil.Process]:
    try:
        descendants = psutil.Process(pid).children(recursive=True)
    except psutil.Error:
        return []
    return [process for process in descendants if is_alive(process.pid)]


def kill_descendants(pid: int) -> None:
    """Repeat for up to 2 s until none is left, because one may fork after it was listed."""

    def kill_remaining() -> int:
        remaining_processes = find_descendants(pid)
        for process in remaining_processes:
            with suppress(psutil.Error, OSError):
                # On a system without subreapers, orphans are still in their leader's group.
                if os.getpgid(process.pid) == process.pid:
                    kill_process_group(process.pid)
                process.kill()
        return len(remaining_processes)

    wait_until(lambda: kill_remaining() == 0, 2, interval=0.002)


def kill_process_group(leader_pid: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader_pid, signal.SIGKILL)
