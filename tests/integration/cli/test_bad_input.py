"""Bad input gets one clear message and exit status 2."""

import json
import venv

import pytest
from click.testing import CliRunner

from lab.cli.main import command_group
from tools.harness.command import run_celery_lab, write_files

FILES = {
    "tasks.py": """
        from celery import shared_task

        @shared_task
        def fetch():
            pass
    """,
    "syntax.py": "def fetch(:\n",
    "imports.py": "import no_such_module\n",
    "exits.py": "raise SystemExit('no settings')\n",
    "truncated.json": '{"format": 1, "runs": [{"rec',
    "newer.json": '{"format": 3}',
    "other.json": "[1]",
    "untyped.json": json.dumps({"format": 1, "runs": [{"record": {"events": [{}]}}]}),
    "empty.json": json.dumps({"format": 1, "runs": []}),
}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run cpu-lop", "Did you mean cpu-loop"),
        ("run sleep --pool gevnt", "Did you mean gevent"),
        ("run task.py:fetch", "Did you mean tasks.py"),
        ("run tasks.py:fecth", "Did you mean fetch"),
        ("run tasks.py", "Its tasks: fetch"),
        ("run no.such:fetch", "No module named 'no'"),
        ("run syntax.py:fetch", "SyntaxError"),
        ("run imports.py:fetch", "No module named 'no_such_module'"),
        ("run exits.py:fetch", "no settings"),
        ("run sleep --args [1,", "--args is not JSON"),
        ("run sleep --args {}", "args must be a list"),
        ("run sleep --kwargs [1]", "kwargs must be an object"),
        ("run sleep --time-limit nan", "time_limit must be a number"),
        ("run sleep --time-limit 1 --soft-time-limit 2", "must not exceed"),
        ("run sleep --backend-latency -1", "latency"),
        ("run sleep --max-seconds 0", "max_seconds must be"),
        ("run sleep --sweep 1000", "up to 100"),
        ("run sleep --python nowhere/python", "no Python interpreter"),
        ("run sleep --plot out.gif", ".svg, .png or .html"),
        ("run sleep --plot missing/out.svg", "no directory missing"),
        ("run", "Missing argument 'TARGET...'"),
        ("run sleep --time-limit soon", "'soon' is not a valid float"),
        ("run sleep --pol gevent", "Did you mean"),
        ("rnu sleep", "No such command 'rnu'"),
        ("demo --out tasks.py", "Cannot make tasks.py"),
        ("show missing.json", "Cannot read missing.json"),
        ("show truncated.json", "damaged"),
        ("show untyped.json", "damaged"),
        ("show empty.json", "damaged"),
        ("show newer.json", "format 3"),
        ("show other.json", "not a saved run"),
    ],
)
def test_bad_argument_is_named(tmp_path, monkeypatch, arguments, message):
    write_files(tmp_path, FILES)
    monkeypatch.chdir(tmp_path)
    assert message in get_error(*arguments.split())


def get_error(*arguments, **environment):
    result = CliRunner().invoke(command_group, arguments, env=environment, catch_exceptions=False)
    assert (result.exit_code, result.stdout) == (2, "")
    return result.stderr


def test_unreachable_redis_is_named_without_its_password(tmp_path):
    error = get_error("run", "sleep", LAB_REDIS_URL=f"unix://:hunter2@{tmp_path}/none.sock")
    assert "The Redis that LAB_REDIS_URL names" in error
    assert "hunter2" not in error


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("LAB_REDIS_URL", "localhost", "not a Redis URL"),
        ("LAB_REDIS_URL", "unix:///nonexistent.sock?colour=red", "'colour'"),
        ("LAB_MAX_MEMORY_MB", "2G", "whole number of megabytes, not '2G'"),
    ],
)
def test_bad_variable_is_named(variable, value, message):
    assert message in get_error("run", "sleep", **{variable: value})


def test_tmpdir_too_long_for_a_socket(tmp_path):
    directory = tmp_path / ("x" * 100)
    directory.mkdir()
    process = run_celery_lab("run", "sleep", TMPDIR=str(directory))
    assert (process.returncode, process.stdout) == (2, "")
    (line,) = process.stderr.splitlines()
    assert "Set TMPDIR" in line
    assert list(directory.iterdir()) == []


@pytest.mark.parametrize(
    ("installed", "missing"),
    [([], "Celery"), (["celery"], "redis-py"), (["celery", "redis"], "gevent")],
)
def test_interpreter_without_a_package(tmp_path, installed, missing):
    venv.create(tmp_path, symlinks=True)
    for name in installed:
        (next(tmp_path.glob("lib/*/site-packages")) / f"{name}.py").touch()
    error = get_error("run", "sleep", "--python", str(tmp_path / "bin/python"))
    assert f"{missing} is not installed" in error
