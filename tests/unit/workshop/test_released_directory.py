"""A learner's directory that release 0.1.0 wrote works unchanged. See the fixture's README."""

import json
import re
import tarfile

import nbformat
import pytest

from lab.workshop.catalog import EXERCISES, find_exercise
from lab.workshop.workspace import installer
from lab.workshop.workspace.cell_sync import SyncResult, save_cell
from lab.workshop.workspace.directory import Workspace
from tests.unit.workshop.workspaces import get_exercise_files, run_command
from tools.harness import ROOT

ARCHIVE = ROOT / "tests/fixtures/learner_directory/release-0.1.0.tar.gz"


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path)
    monkeypatch.chdir(tmp_path)
    return Workspace(tmp_path / "my-lab")


def read_files(workspace):
    files = (path for path in workspace.path.rglob("*") if path.is_file())
    return {str(file.relative_to(workspace.path)): file.read_bytes() for file in files}


def read_cell(workspace, exercise):
    """Return the base version and the program of the exercise's cell in the saved notebook."""
    notebook = nbformat.read(workspace.path / "exercises.ipynb", as_version=4)
    (source,) = (cell.source for cell in notebook.cells if cell.id == exercise.name)
    first_line, _, program = source.partition("\n")
    return first_line.split()[-1], program


def test_progress_has_the_saved_verdicts_and_hints(workspace):
    original_files = read_files(workspace)
    rows = [re.split(r"  +", line.strip()) for line in run_command("progress").splitlines()[2:]]
    assert {row[0]: row[2:] for row in rows} == {
        **{exercise.name: ["not started"] for exercise in EXERCISES},
        "01_price_lookup": ["passed"],
        "02_account_export": ["failed, edited since", "2 of 3 hints"],
        "03_search_index": ["not started", "solution"],
        "06_webhook": ["failed"],
    }
    assert read_files(workspace) == original_files


@pytest.mark.parametrize(("number", "expected_hint_count"), [(1, 1), (2, 3), (3, 1), (6, 1)])
def test_hint_continues_and_preserves_every_other_key(number, expected_hint_count, workspace):
    file = workspace.path / f".progress/{find_exercise(number).name}.json"
    original = json.loads(file.read_bytes())
    assert f"Hint {expected_hint_count} of 3" in run_command("hint", number)
    assert json.loads(file.read_bytes()) == original | {"hints": expected_hint_count}


def test_reset_does_not_overwrite_an_existing_backup(workspace):
    backup = read_files(workspace)["kept/03_search_index_1.py"]
    workspace.write_file(find_exercise(3).file, b"work = 2\n")
    run_command("reset", 3)
    files = read_files(workspace)
    assert files["kept/03_search_index_1.py"] == backup
    assert files["kept/03_search_index_2.py"] == b"work = 2\n"


def test_existing_backup_is_listed_and_restored(workspace):
    assert re.search(r"(?m)^1  .*not checked", run_command("versions", 3))
    run_command("restore", 3, 1)
    files = read_files(workspace)
    assert files["exercises/03_search_index.py"] == files["kept/03_search_index_1.py"]


def test_saved_verdict_stays_with_its_version_after_a_reset(workspace):
    assert "Your previous version, which passed," in run_command("reset", 1)
    assert re.search(r"(?m)^1  .* passed  ", run_command("versions", 1))


def test_cell_that_saved_its_file_can_save_it_again(workspace):
    exercise = find_exercise("webhook")
    base_version, program = read_cell(workspace, exercise)
    edited_program = f"{program}\n# Another edit.\n"
    assert save_cell(workspace, exercise, base_version, edited_program).result is SyncResult.SAVED
    assert workspace.read_program(exercise) == edited_program


def test_unmodified_cell_does_not_overwrite_the_edited_file(workspace):
    exercise, original_files = find_exercise("price_lookup"), read_files(workspace)
    sync_result = save_cell(workspace, exercise, *read_cell(workspace, exercise))
    assert sync_result.result is SyncResult.FILE_IS_NEWER
    assert read_files(workspace) == original_files


def test_start_changes_no_work_and_adds_no_version_of_a_program(workspace):
    original_files = read_files(workspace)
    run_command("start", "--no-launch")
    files = read_files(workspace)
    changed_paths = {path for path in files if files[path] != original_files.get(path)}
    # Releases may revise the lessons, and the welcome page that lists them.
    other_paths = {
        path for path in changed_paths if not path.startswith(("lessons/", "kept/course/"))
    }
    assert other_paths <= {installer.MANIFEST_FILE, "welcome.ipynb", "exercises.new.ipynb"}
    del original_files[installer.MANIFEST_FILE]
    assert set(original_files.values()) <= set(files.values())
    assert changed_paths.isdisjoint(["lessons/01-one-second-limit.ipynb"])
    assert files.keys() >= original_files.keys()
    assert "lessons/02-timer-on-the-loop.ipynb" in files


def test_upgrade_distinguishes_modified_from_unmodified_files(workspace, monkeypatch):
    original_files = read_files(workspace)
    paths = [*get_exercise_files(), "welcome.ipynb", "lessons/01-one-second-limit.ipynb"]
    monkeypatch.setattr(installer, "build_course_files", lambda: dict.fromkeys(paths, b"new"))
    installer.install_course(workspace.path)
    files = read_files(workspace)
    kept_paths = {path for path in paths if files[path] != b"new"}
    assert kept_paths == {
        "exercises.ipynb",
        "exercises/01_price_lookup.py",
        "exercises/02_account_export.py",
        "exercises/06_webhook.py",
        "lessons/01-one-second-limit.ipynb",
    }
    for path in kept_paths:
        assert files[path] == original_files[path]
        assert files[path.replace(".", ".new.")] == b"new"
