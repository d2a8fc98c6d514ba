"""A fork server holds nothing that is unsafe to fork."""

import sys
from pathlib import Path

import psutil
import pytest

import lab
from lab.runner.runtime import get_runtime


@pytest.mark.slow
@pytest.mark.parametrize("pool", ["gevent", "eventlet", "prefork"])
def test_fork_server_has_one_thread_and_no_event_loop(pool):
    """Workers would share an epoll instance on Linux, and inherit no kqueue on macOS."""
    assert lab.run("quick", pool=pool).state == "SUCCESS"
    pid = get_runtime().get_fork_server(sys.executable, lab.Worker(pool).patched_pool).pid
    assert psutil.Process(pid).num_threads() == 1
    targets = {str(path.readlink()) for path in Path(f"/proc/{pid}/fd").iterdir()}
    assert "anon_inode:[eventpoll]" not in targets
