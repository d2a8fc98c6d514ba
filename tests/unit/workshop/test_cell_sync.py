"""A notebook cell never overwrites what was written in an editor."""

import pytest

from lab.workshop.catalog import find_exercise
from lab.workshop.workspace.cell_sync import SyncResult, save_cell
from lab.workshop.workspace.progress import compute_fingerprint

EXERCISE = find_exercise(1)
STARTER = EXERCISE.starter


@pytest.fixture
def run_cell(workspace):
    def save_and_read(program, base_program=STARTER):
        sync_result = save_cell(workspace, EXERCISE, compute_fingerprint(base_program), program)
        return sync_result.result, workspace.read_program(EXERCISE)

    return save_and_read


@pytest.fixture
def edit_file(workspace):
    return lambda program: workspace.write_file(EXERCISE.file, program.encode())


def test_cell_saves_successive_edits(run_cell):
    for program in STARTER, "one = 1\n", "two = 2\n":
        assert run_cell(program) == (SyncResult.SAVED, program)


def test_unmodified_cell_does_not_overwrite_an_edited_file(run_cell, edit_file):
    edit_file("editor = 1\n")
    assert run_cell(STARTER) == (SyncResult.FILE_IS_NEWER, "editor = 1\n")


def test_saved_cell_does_not_overwrite_a_later_edit(run_cell, edit_file):
    run_cell("cell = 1\n")
    edit_file("editor = 1\n")
    assert run_cell("cell = 1\n") == (SyncResult.FILE_IS_NEWER, "editor = 1\n")


def test_conflict_writes_nothing_on_repeated_runs(run_cell, edit_file):
    edit_file("editor = 1\n")
    for _ in range(2):
        assert run_cell("cell = 1\n") == (SyncResult.CONFLICT, "editor = 1\n")


def test_cell_with_a_stale_base_conflicts(run_cell, edit_file):
    edit_file("editor = 1\n")
    assert run_cell("editor = 2\n", base_program="editor = 1\n") == (
        SyncResult.SAVED,
        "editor = 2\n",
    )
    assert run_cell("stale = 1\n") == (SyncResult.CONFLICT, "editor = 2\n")


def test_reverting_to_the_starter_backs_up_the_file(run_cell, workspace):
    run_cell("work = 1\n")
    assert run_cell(STARTER) == (SyncResult.SAVED, STARTER)
    assert [file.read_text() for file in sorted(workspace.path.glob("kept/*"))] == [
        STARTER,
        "work = 1\n",
    ]


def test_line_endings_and_a_bom_are_not_a_modification(run_cell, workspace):
    workspace.write_file(EXERCISE.file, STARTER.replace("\n", "\r\n").encode("utf-8-sig"))
    assert run_cell("cell = 1\n") == (SyncResult.SAVED, "cell = 1\n")


def test_invalid_progress_file_causes_a_conflict(run_cell, workspace):
    run_cell("one = 1\n")
    workspace.write_file(f".progress/{EXERCISE.name}.json", b"{")
    assert run_cell("two = 2\n") == (SyncResult.CONFLICT, "one = 1\n")


def test_deleted_file_is_recreated(run_cell, workspace):
    workspace.get_program_path(EXERCISE).unlink()
    assert run_cell(STARTER) == (SyncResult.SAVED, STARTER)
