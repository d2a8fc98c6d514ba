"""With an agent of another version, the lab says what to upgrade, and pytest still starts."""

import os
import subprocess
import sys

import pytest

from tools.harness.command import write_files

MESSAGE = "celery-timeout-agent 0.2.0 is installed. Upgrade it"


@pytest.fixture
def run_python(tmp_path):
    write_files(tmp_path, {"old/celery_timeout_agent/__init__.py": "__version__ = '0.2.0'"})
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "old")}
    environment["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    return lambda *arguments: subprocess.run(
        [sys.executable, *arguments], cwd=tmp_path, env=environment, capture_output=True, text=True
    )


def test_only_the_tests_that_use_the_fixture_fail(run_python, tmp_path):
    source = "def test_unrelated(): pass\ndef test_limit(celery_lab): pass"
    write_files(tmp_path, {"test_tasks.py": source})
    output = run_python("-m", "pytest", "-p", "lab.pytest_plugin").stdout
    assert "1 passed, 1 error" in output
    assert MESSAGE in output


def test_command_names_the_version(run_python):
    process = run_python("-m", "lab", "run", "sleep")
    assert process.returncode == 2
    assert MESSAGE in process.stderr
    assert "Traceback" not in process.stderr


def test_runner_names_the_version(run_python):
    assert MESSAGE in run_python("-c", "import lab; lab.Worker('gevent')").stderr
