"""Prefork runs give the right result wherever billiard would not fork, and say what changed."""

import os
import sys
import tempfile
from pathlib import Path

import pytest

import lab
from tools.harness.command import run_celery_lab, write_files

TASKS = """
import os, time
import billiard, celery

app = celery.Celery("tasks")
{setup}

@app.task(time_limit=1)
def block():
    time.sleep(600)

@app.task
def get_pid():
    return os.getpid()
"""
MACOS_TMPDIR = "/var/folders/zz/zyxvpxvq6csfxvn_n0000000000000/T/"
DEFAULT_METHOD = "spawn" if sys.platform == "darwin" else None


@pytest.mark.parametrize(
    ("setup", "options", "expected_method"),
    [
        ('app.conf.worker_pool_start_method = "spawn"', [], "spawn"),
        ("", ["--pool-start-method=spawn"], "spawn"),
        ('billiard.set_start_method("forkserver")', [], "forkserver"),
        # Celery reads this variable, but it does not select a start method.
        ('os.environ["FORKED_BY_MULTIPROCESSING"] = "1"', [], DEFAULT_METHOD),
    ],
)
def test_limit_is_enforced_and_the_child_is_replaced(tmp_path, setup, options, expected_method):
    write_files(tmp_path, {"tasks.py": TASKS.format(setup=setup)})
    worker = lab.Worker("prefork", concurrency=1, options=options)
    with lab.workers(str(tmp_path / "tasks.py"), worker=worker) as session:
        session.task("block").delay()
        session.task("get_pid").delay()
    blocked_task, next_task = session.report.tasks
    assert (blocked_task.state, blocked_task.exception) == ("FAILURE", "TimeLimitExceeded")
    assert next_task.result == next_task.starts[0].process.pid != blocked_task.starts[0].process.pid
    assert session.report.environment.get("replaced_start_method") == expected_method
    assert (f"fork instead of {expected_method}" in str(session.report)) == bool(expected_method)


def test_command_works_with_the_defaults_of_macos(tmp_path):
    write_files(tmp_path, {"tasks.py": TASKS.format(setup="assert app.IS_macOS")})
    with tempfile.TemporaryDirectory(dir="/tmp") as parent:
        # As on macOS, TMPDIR is long, ends with a slash, and passes through a symbolic link.
        link = Path(f"{parent}/".ljust(len(MACOS_TMPDIR) - 1, "x"))
        link.symlink_to(tmp_path)
        process = run_celery_lab(
            *("run", "tasks.py:block", "--pool", "prefork"),
            cwd=tmp_path,
            PYTHONPATH=str(Path(__file__).with_name("simulated_macos")),
            TMPDIR=f"{link}{os.sep}",
        )
    assert process.returncode == 0, process.stderr
    assert "TimeLimitExceeded" in process.stdout
    assert "prefork start method fork instead of spawn" in process.stdout
