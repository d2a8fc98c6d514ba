"""No process, file, key or object outlives its run or the calling process."""

import gc
import json
import os
import signal
import subprocess
import sys
import tempfile

import psutil
import pytest

import lab
from lab.polling import wait_until
from lab.runner.controller import RunController
from lab.runner.processes import process_tree
from lab.runner.runtime import get_runtime
from tests.integration.runner import faults
from tools.harness import ROOT
from tools.harness.command import EXECUTABLE, write_files

SPAWNING_TASK = """
    import pathlib, subprocess, time
    from celery import shared_task

    @shared_task
    def spawn():
        subprocess.run("sleep 600 &", shell=True, start_new_session=True, env={})
        subprocess.Popen(["sleep", "600"])
        pathlib.Path("running").touch()
        time.sleep(600)
"""
# Prints its descendants and kills itself: at an event, or as soon as its servers are spawned.
SELF_KILLING_CALLER = """
import os, signal, sys
import lab
from lab.runner.processes.process_tree import find_descendants
from lab.runner.runtime import get_runtime
from tests.integration.runner.faults import inject_at_event

def kill_self(event=None):
    print([process.pid for process in find_descendants(os.getpid())], flush=True)
    os.kill(os.getpid(), signal.SIGKILL)

if sys.argv[1] == "servers-spawned":
    get_runtime().warm_up()
    kill_self()
with inject_at_event(sys.argv[1], kill_self):
    lab.run("quick", pool=sys.argv[2])
"""


@pytest.fixture
def temporary_directory():
    """Not `tmp_path`, which may be too long for a unix socket."""
    with tempfile.TemporaryDirectory(prefix="é ") as directory:
        yield directory


def assert_nothing_is_left(pids, temporary_directory):
    assert wait_until(lambda: not any(map(process_tree.is_alive, pids)), 60, interval=0.05)
    assert os.listdir(temporary_directory) == []


@pytest.mark.parametrize(
    ("signum", "pool"),
    [
        (signal.SIGINT, "gevent"),
        (signal.SIGKILL, "prefork"),
        pytest.param(signal.SIGINT, "prefork", marks=pytest.mark.slow),
        pytest.param(signal.SIGKILL, "gevent", marks=pytest.mark.slow),
        pytest.param(signal.SIGTERM, "gevent", marks=pytest.mark.slow),
        pytest.param(signal.SIGTERM, "prefork", marks=pytest.mark.slow),
    ],
)
def test_signal_to_the_command_ends_the_tasks_subprocesses(
    tmp_path, temporary_directory, signum, pool
):
    write_files(tmp_path, {"tasks.py": SPAWNING_TASK})
    with subprocess.Popen(
        [EXECUTABLE, "run", "tasks.py:spawn", "--pool", pool, "--max-seconds", "120"],
        cwd=tmp_path,
        env={**os.environ, "TMPDIR": temporary_directory},
        start_new_session=True,
    ) as caller:

        def count_sleeps():
            return [item.name() for item in process_tree.find_descendants(caller.pid)].count(
                "sleep"
            )

        try:
            assert wait_until((tmp_path / "running").exists, 60, interval=0.05)
            assert wait_until(lambda: count_sleeps() == 2, 60, interval=0.05)
            pids = [process.pid for process in process_tree.find_descendants(caller.pid)]
        finally:
            os.killpg(caller.pid, signum)
    assert caller.returncode == (130 if signum == signal.SIGINT else -signum)
    assert_nothing_is_left(pids, temporary_directory)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("phase", "pool"),
    [
        ("servers-spawned", "gevent"),
        ("worker-launched", "gevent"),
        ("process-started", "prefork"),
        ("end", "gevent"),
    ],
)
def test_caller_is_killed_at_each_phase(temporary_directory, phase, pool):
    caller = subprocess.run(
        [sys.executable, "-c", SELF_KILLING_CALLER, phase, pool],
        cwd=ROOT,
        env={**os.environ, "TMPDIR": temporary_directory},
        capture_output=True,
    )
    assert caller.returncode == -signal.SIGKILL, caller.stderr
    pids = json.loads(caller.stdout)
    assert len(pids) >= 3  # The supervisor, Redis and a fork server.
    assert_nothing_is_left(pids, temporary_directory)


def test_private_redis_has_no_port_and_a_private_directory():
    redis = get_runtime().get_redis_server()
    redis.check_health()
    assert get_runtime().get_supervisor().directory.stat().st_mode & 0o777 == 0o700
    assert psutil.Process(redis.service.pid).net_connections("inet") == []


def test_run_does_not_change_the_callers_environment():
    get_runtime().close()
    environment = dict(os.environ)
    lab.run("quick")
    assert os.environ == environment


def measure_footprint():
    caller, runtime = psutil.Process(), get_runtime()
    return {
        "keys": runtime.get_redis_server().client.dbsize(),
        "descriptors": faults.count_descriptors(),
        "supervisor descriptors": faults.get_supervisor_process().num_fds(),
        "processes": len(process_tree.find_descendants(caller.pid)),
        "threads": caller.num_threads(),
        "files": len(list(runtime.get_supervisor().directory.rglob("*"))),
        "controllers": sum(type(item) is RunController for item in gc.get_objects()),
    }


@pytest.mark.parametrize("round_count", [2, pytest.param(25, marks=pytest.mark.slow)])
def test_repeated_runs_leak_nothing(define_tasks, round_count):
    task = define_tasks("@app.task\ndef nothing(): pass")
    for _ in range(2):
        lab.run(task, pool=["gevent", "prefork"])
    baseline, resident_bytes = measure_footprint(), psutil.Process().memory_info().rss
    for _ in range(round_count):
        lab.run(task, pool=["gevent", "prefork"])

    def find_growth():
        return {
            name: count for name, count in measure_footprint().items() if count > baseline[name]
        }

    assert wait_until(lambda: not find_growth(), 30, interval=0.1), (baseline, find_growth())
    assert psutil.Process().memory_info().rss - resident_bytes < 5 * 2**20
