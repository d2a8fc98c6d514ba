"""Process features of Linux. On other systems these functions have no effect."""

import ctypes
import sys
from typing import NamedTuple

PR_SET_CHILD_SUBREAPER = 36


class SchedulerTimes(NamedTuple):
    """The seconds that a process has spent on a CPU, and runnable but waiting for one."""

    running: float
    waiting: float


def become_subreaper() -> None:
    """Remain the ancestor of every descendant, even of one that daemonizes."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def read_scheduler_times(pid: int) -> SchedulerTimes:
    """Return zeros if the process has exited, or the system has no `schedstat`."""
    try:
        with open(f"/proc/{pid}/schedstat", "rb") as file:
            running, waiting, _ = file.read().split()
    except (OSError, ValueError):
        return SchedulerTimes(0.0, 0.0)
    return SchedulerTimes(int(running) / 1e9, int(waiting) / 1e9)
