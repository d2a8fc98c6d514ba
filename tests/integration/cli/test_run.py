"""`celery-lab run` on tasks that stop, crash, print or have a late handler."""

import json

import pytest

import lab
from tools.harness.command import run_celery_lab, write_files

LOAD_EVENTS = {"stall", "cpu-wait"}
TASKS = """
    import os, time
    import gevent.monkey
    from celery import shared_task

    print("imported")
    PATCHED_AT_IMPORT = gevent.monkey.is_module_patched("socket")

    @shared_task(time_limit=0.2)
    def prints_then_waits():
        assert PATCHED_AT_IMPORT
        print("{not json"); os.write(1, b"\\xff"); os.system("echo more")
        time.sleep(600)

    @shared_task(time_limit=60)
    def quick():
        pass

    @shared_task(time_limit=60)
    def crashes():
        raise KeyError("<b>[red]$x$\\x1b[0m")

    @shared_task(time_limit=60, autoretry_for=(OSError,))
    def retries_much_later():
        raise OSError("refused")

    @shared_task(time_limit=60)
    def late_handler():
        with open("effects", "a") as file:
            file.write("x")
        time.sleep(1)
        try:
            time.sleep(1)
        except BaseException:
            pass
"""


@pytest.fixture(autouse=True)
def tasks_file(tmp_path):
    write_files(tmp_path, {"tasks.py": TASKS})


def test_task_output_does_not_reach_the_json(tmp_path):
    process = run_celery_lab("run", "tasks.py:prints_then_waits", "--json", cwd=tmp_path)
    (run,) = json.loads(process.stdout)["runs"]
    assert (process.returncode, run["exception"]) == (0, "TimeLimitExceeded")
    assert "more" in run["record"]["logs"]["worker"]


@pytest.mark.parametrize(
    ("arguments", "state", "exception"),
    [
        (["tasks.py:crashes"], "FAILURE", "KeyError"),
        (["tasks.py:retries_much_later"], "RETRY", "OSError"),
        (["tasks.py:quick", "--args", "[1]"], "FAILURE", "TypeError"),
    ],
)
def test_crash_fails_the_check(run_in_process, arguments, state, exception):
    result = run_in_process(*arguments, "--check")
    (run,) = result.runs
    assert (run["state"], run["exception"], run["limit_reached"]) == (state, exception, False)
    # Building a traceback can block the event loop for long enough to be a finding.
    assert (run["verdict"], result.exit_code) in {("inconclusive", 3), ("findings", 1)}


def test_sweep_reaches_a_late_handler_and_warns_first(run_in_process, tmp_path):
    result = run_in_process("tasks.py:late_handler", "--sweep=2")
    assert "side effects will repeat" in result.stderr.splitlines()[0]
    swallowed = [
        any(finding["kind"] == "timeout-swallowed" for finding in run["findings"])
        for run in result.runs
    ]
    assert swallowed == [False, False, True]
    assert (tmp_path / "effects").read_text() == "xxx"


def test_exception_text_is_printed_without_control_characters(tmp_path):
    record = lab.run(f"{tmp_path}/tasks.py:crashes").record
    # Without the evidence of load, the reason is always the crash.
    record["events"] = [event for event in record["events"] if event["kind"] not in LOAD_EVENTS]
    (tmp_path / "run.json").write_text(json.dumps({"format": 1, "runs": [{"record": record}]}))
    text = str(lab.load(tmp_path / "run.json"))
    assert "crashes crashed, and not from a limit: KeyError: '<b>[red]$x$" in text
    assert "\x1b" not in text
