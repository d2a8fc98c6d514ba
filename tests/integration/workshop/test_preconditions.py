"""A broken program fails with its cause, and the next check works."""

import pytest

from lab.runner import controller
from lab.workshop.checking import context
from lab.workshop.checking.checker import check_exercise
from tests.integration.workshop.live_checks import assert_reproduces_record
from tests.unit.workshop.programs import BROKEN_PROGRAMS, PRICE_LOOKUP, TASK_BODY, apply_edits

HANDLER_LINE = PRICE_LOOKUP.starter.splitlines().index("    except:") + 1
# The old text, the new text, and phrases of the expected observation.
FAULTS = {
    "syntax-error": ("except:", "except", ["SyntaxError", f"line {HANDLER_LINE}"]),
    "import-error": ("from celery", "from celeri", ["No module named 'celeri'"]),
    "renamed-task": ("def refresh", "def refresh_all", ["No task named 'refresh'", "refresh_all"]),
    "sigkill": (TASK_BODY, "    import os; os.kill(os.getpid(), 9)", ["died (killed by SIGKILL)"]),
    "exit-on-import": ("app = ", "raise SystemExit(3)\napp = ", ["could not load", "SystemExit"]),
    "unbounded-output": (TASK_BODY, "    while True: print('x' * 99999)", ["MB of output"]),
}


def check_edited_starter(workspace, *edits):
    workspace.write_file(PRICE_LOOKUP.file, apply_edits(PRICE_LOOKUP.starter, *edits).encode())
    return check_exercise(workspace, PRICE_LOOKUP)


@pytest.mark.parametrize(("old", "new", "phrases"), FAULTS.values(), ids=FAULTS)
def test_program_that_cannot_run_fails_with_its_cause(old, new, phrases, workspace):
    result = check_edited_starter(workspace, old, new)
    (expectation,) = result.expectations
    assert result.verdict == "failed"
    for phrase in phrases:
        assert phrase in expectation.observed


def test_program_that_blocks_on_import_is_stopped(workspace, monkeypatch):
    monkeypatch.setattr(controller, "WORKER_START_TIMEOUT_SECONDS", 0.5)
    result = check_edited_starter(workspace, "app = ", "import time\ntime.sleep(600)\napp = ")
    assert "No worker was ready after 0.5 s" in result.first_miss.observed


def test_check_runs_after_a_worker_has_died(workspace):
    check_edited_starter(workspace, TASK_BODY, "    import os; os._exit(1)")
    assert workspace.read_progress(PRICE_LOOKUP).verdict == "failed"
    result = check_edited_starter(workspace, "except:", "except Exception:")
    assert len(result.outcome.attempts) == 3
    assert result.first_miss is None


@pytest.mark.slow
@pytest.mark.parametrize("program", BROKEN_PROGRAMS, ids=lambda program: program.label)
def test_live_run_misses_the_same_precondition_as_the_stored_record(program, tmp_path, monkeypatch):
    if program.label == "infinite-loop":  # It uses a core until the run is cut off.
        monkeypatch.setattr(context, "MAX_RUN_SECONDS", 3)
    assert_reproduces_record(program, tmp_path)
