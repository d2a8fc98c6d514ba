"""Make prefork's hard limit wait for the task to unwind before it sends SIGKILL.

Billiard sends SIGKILL 0.1 s after SIGTERM, and an overloaded machine may not schedule the child in
that time. A test of what the child does with `SystemExit` adds this module to the worker's
`imports` setting. Importing it patches billiard, so only workers may import it.
"""

import os
from pathlib import Path
from typing import Any

from billiard.popen_fork import Popen
from celery.signals import task_postrun, task_prerun

from lab import scratch
from lab.polling import wait_until

_BILLIARD_GRACE_SECONDS = 0.1
_original_wait = Popen.wait


def _get_marker_file(pid: int) -> Path:
    return scratch(f"task-running-in-{pid}")


@task_prerun.connect
def _create_marker_file(**_: Any) -> None:
    _get_marker_file(os.getpid()).touch()


@task_postrun.connect
def _remove_marker_file(**_: Any) -> None:
    _get_marker_file(os.getpid()).unlink(missing_ok=True)


def _wait_after_task_ends(process: Any, timeout: float | None = None) -> Any:
    if timeout == _BILLIARD_GRACE_SECONDS:
        marker_file = _get_marker_file(process.pid)
        wait_until(lambda: not marker_file.exists() or process.poll() is not None, 60)
    return _original_wait(process, timeout)


Popen.wait = _wait_after_task_ends
