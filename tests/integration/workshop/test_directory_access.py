"""A learner's directory that several processes write to, or that none can."""

import os
import subprocess
import sys
from contextlib import ExitStack

import pytest

from lab.workshop.catalog import find_exercise
from lab.workshop.workspace import history, versions
from tools.harness.command import EXECUTABLE

EXERCISE = find_exercise(1)
SAVE_COUNT = 15
WRITER = f"""
import sys
from lab.workshop.catalog import find_exercise
from lab.workshop.workspace import history
from lab.workshop.workspace.directory import find_workspace

workspace, exercise = find_workspace(), find_exercise(1)
print("ready", flush=True)
sys.stdin.read()
for index in range({SAVE_COUNT}):
    history.save_program(workspace, exercise, f"{{sys.argv[1]}} = {{index}}".encode())
    history.restore_program(workspace, exercise, exercise.starter.encode())
    with workspace.edit_progress(exercise) as progress:
        progress.hints += 1
"""


def test_concurrent_saves_and_resets_lose_nothing(workspace):
    names = ["first", "second", "third"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with ExitStack() as stack:
        writers = [
            stack.enter_context(subprocess.Popen([sys.executable, "-c", WRITER, name], **pipes))
            for name in names
        ]
        assert [writer.stdout.readline() for writer in writers] == [b"ready\n"] * len(names)
        for writer in writers:
            writer.stdin.close()
        assert [writer.wait(60) for writer in writers] == [0] * len(names)
    expected = [f"{name} = {index}" for name in names for index in range(SAVE_COUNT)]
    kept = [item.content.decode() for item in versions.list_versions(workspace, EXERCISE.file)]
    assert sorted(kept) == sorted([EXERCISE.starter, *expected])
    assert workspace.read_progress(EXERCISE).hints == len(expected)


@pytest.fixture
def run_read_only(workspace):
    """Run the command on a workspace with one kept version, and no write permission."""
    history.save_program(workspace, EXERCISE, b"work = 1\n")
    directories = [workspace.path, *workspace.path.glob("**/")]
    for directory in directories:
        directory.chmod(0o555)
    # root ignores permissions for as long as it has this capability.
    prefix = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []

    def run_command(*arguments, expected_status=0):
        process = subprocess.run([*prefix, EXECUTABLE, *arguments], capture_output=True, text=True)
        assert process.returncode == expected_status, process.stderr
        return process.stdout + process.stderr

    yield run_command
    for directory in directories:
        directory.chmod(0o755)


def test_commands_that_only_read_work_in_a_read_only_directory(run_read_only, workspace):
    assert "Permission denied" in run_read_only("reset", "1", expected_status=2)
    assert workspace.read_program(EXERCISE) == "work = 1\n"

    first_hint = " ".join(run_read_only("hint", "1").split())
    assert first_hint.startswith("Hint 1 of 3")
    assert first_hint.endswith("For the next hint, run `celery-lab hint 1 2`.")
    assert "Hint 2 of 3" in run_read_only("hint", "1", "2")
    assert run_read_only("solution", "1") == EXERCISE.solution
    assert "+ work = 1" in run_read_only("versions", "1")
    assert "not checked" in run_read_only("progress")
