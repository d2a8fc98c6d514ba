"""The `celery_lab` fixture, in a user's own test suite. tests/unit covers its rules."""

import subprocess
import sys

import psutil
import pytest

from lab.polling import wait_until
from tools.harness.command import write_files

FILES = {
    "tasks.py": """
        import time
        from celery import shared_task

        @shared_task(time_limit=0.2)
        def waits():
            time.sleep(600)

        @shared_task(time_limit=0.2)
        def swallows():
            try:
                time.sleep(600)
            except BaseException:
                pass
    """,
    "test_tasks.py": """
        import sys
        import tasks

        def test_unused_fixture_imports_nothing():
            names = {name[4:] for name in sys.modules if name[:4] == "lab."}
            assert names == {"agent_version", "errors", "pytest_plugin", "version"}

        def test_run_returns_a_report_and_does_not_patch_pytest(celery_lab):
            calls = []
            report = celery_lab.run(
                tasks.waits, pool=["gevent", "prefork"], progress=lambda *call: calls.append(call)
            )
            assert calls[-1] == (2, 2)
            assert report[0].target == "tasks.py:waits"
            assert [outcome.exception for outcome in report] == ["TimeLimitExceeded"] * 2
            assert "gevent.monkey" not in sys.modules

        def test_swallowed_timeout(celery_lab):
            celery_lab.assert_stops("tasks.py:swallows", pool="gevent", within=30)
    """,
}


def test_fixture_in_a_users_suite(tmp_path):
    write_files(tmp_path, FILES)
    process = subprocess.run(
        [sys.executable, "-m", "pytest"], cwd=tmp_path, capture_output=True, text=True
    )
    assert "1 failed, 2 passed" in process.stdout, process.stdout
    assert "FAILED test_tasks.py::test_swallowed_timeout" in process.stdout
    assert "AssertionError: On gevent, " in process.stdout
    assert "tasks.py:13 in swallows()" in process.stdout


@pytest.mark.slow
def test_worker_ends_when_pytest_is_killed(tmp_path):
    files = {
        "src/jobs.py": """
            import celery, os, time

            @celery.shared_task
            def wait():
                with open("pid.partial", "w") as file:
                    file.write(str(os.getpid()))
                os.rename("pid.partial", "pid")
                time.sleep(600)
        """,
        "pytest.ini": "[pytest]\npythonpath = src",
        "test_jobs.py": "def test_wait(celery_lab): celery_lab.run('jobs:wait', max_seconds=600)",
    }
    write_files(tmp_path, files)
    with subprocess.Popen([sys.executable, "-m", "pytest"], cwd=tmp_path) as process:
        try:
            assert wait_until((tmp_path / "pid").exists, 60)
            worker = psutil.Process(int((tmp_path / "pid").read_text()))
        finally:
            process.kill()
    assert wait_until(lambda: not worker.is_running(), 60)
