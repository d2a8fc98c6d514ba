"""The workshop's commands, with stored records in place of live runs."""

import json
import re
import shlex
from xml.etree import ElementTree

import pytest

from lab.workshop.catalog import find_exercise
from lab.workshop.checking import checker
from lab.workshop.workspace.directory import find_workspace
from tests.unit.workshop.recording import add_long_stall, load_record
from tests.unit.workshop.workspaces import run_command

EXERCISE = find_exercise("account_export")
PROGRESS_FILE = ".progress/02_account_export.json"
pytestmark = pytest.mark.usefixtures("workspace")


@pytest.fixture(autouse=True)
def records(monkeypatch):
    """The record that a check gets, by exercise number."""
    records = {EXERCISE.number: load_record("account_export-starter")}
    monkeypatch.setattr(checker, "record_scenario", lambda exercise, *_: records[exercise.number])
    return records


def test_failed_check_prints_the_miss_and_saves_the_timeline(workspace):
    output = run_command("check", "2", expected_status=1)
    assert "FAILED  The lock is released after a timeout" in output
    assert "celery-lab hint 02_account_export" in output
    timeline = ElementTree.parse(workspace.path / "timelines/02_account_export.svg")
    assert timeline.getroot().tag == "{http://www.w3.org/2000/svg}svg"


def test_progress_tracks_checks_and_edits(workspace, records):
    run_command("check", "2", expected_status=1)
    assert "failed" in run_command("progress")
    workspace.write_file(EXERCISE.file, EXERCISE.solution.encode())
    assert "failed, edited since" in run_command("progress")
    records[2] = load_record("account_export-solution")
    (entry,) = json.loads(run_command("check", "2", "account-export", "--json"))["exercises"]
    assert (entry["name"], entry["verdict"]) == ("02_account_export", "passed")
    assert "passed" in run_command("progress")


def test_exit_status_is_that_of_the_worst_verdict(records):
    records[1] = add_long_stall(load_record("price_lookup-starter"))
    assert "1 inconclusive, 1 failed" in run_command("check", "1", "2", expected_status=1)
    records[2] = load_record("account_export-solution")
    assert "1 inconclusive, 1 passed" in run_command("check", "1", "2", expected_status=3)
    records[1] = load_record("price_lookup-solution")
    assert "2 passed" in run_command("check", "1", "2")


def test_inconclusive_verdict_is_not_saved(workspace, records):
    records[1] = add_long_stall(load_record("price_lookup-starter"))
    run_command("check", "1", expected_status=3)
    assert not (workspace.path / ".progress").exists()


def test_each_check_has_a_new_seed(workspace, records, monkeypatch):
    seeds = []

    def record_seed(exercise, file, seed):
        seeds.append(seed)
        return records[exercise.number]

    monkeypatch.setattr(checker, "record_scenario", record_seed)
    for _ in range(2):
        checker.check_exercise(workspace, EXERCISE)
    assert len(set(seeds)) == 2


def test_hints_are_revealed_one_at_a_time():
    first, second, third = (run_command("hint", "2") for _ in range(3))
    assert "Hint 1 of 3" in first
    assert "Hint 2" not in first
    assert "Hint 2 of 3" in second
    assert "last hint" not in second
    assert "last hint" in third
    assert run_command("hint", "2") == third
    assert "3 of 3 hints" in run_command("progress")


def test_solution_does_not_modify_the_program(workspace):
    assert run_command("solution", "2") == EXERCISE.solution
    assert workspace.read_program(EXERCISE) == EXERCISE.starter
    assert "solution" in run_command("progress")


def test_reset_backs_up_every_modified_version(workspace):
    versions = [b"first = 1\n", b"second = '\xff'\n"]
    for content in versions:
        workspace.write_file(EXERCISE.file, content)
        assert "Your previous version is in `kept/" in run_command("reset", "2")
    assert "Your previous version" not in run_command("reset", "2")
    assert [file.read_bytes() for file in sorted(workspace.path.glob("kept/*"))] == versions
    assert workspace.read_program(EXERCISE) == EXERCISE.starter


def test_hints_can_be_shown_by_count_without_lowering_the_saved_count():
    assert "Hint 2 of 3" in run_command("hint", "2", "2")
    assert "Hint 2 of 3" not in run_command("hint", "2", "1")
    assert "2 of 3 hints" in run_command("progress")


def test_checked_version_survives_an_editor_and_is_restored_with_its_verdict(workspace, records):
    assert "no kept versions" in run_command("versions", "2")
    workspace.write_file(EXERCISE.file, EXERCISE.solution.encode())
    records[2] = load_record("account_export-solution")
    run_command("check", "2")
    workspace.write_file(EXERCISE.file, f"{EXERCISE.solution}worse = 1\n".encode())
    records[2] = load_record("account_export-starter")
    run_command("check", "2", expected_status=1)

    rows = [re.split(r"  +", line.strip()) for line in run_command("versions", "2").splitlines()]
    assert (rows[2][0], rows[2][2]) == ("1", "passed")
    assert rows[3][2:] == ["failed, in the file now", "+ worse = 1"]
    assert run_command("versions", "2", "1") == EXERCISE.solution
    assert "`celery-lab restore 2 2`" in run_command("restore", "2", "1")
    assert workspace.read_program(EXERCISE) == EXERCISE.solution
    assert re.search(r"02_account_export .* passed\s*\n", run_command("progress"))
    assert "Choose from: 1, 2." in run_command("restore", "2", "3", expected_status=2)


def test_printed_restore_command_works_from_another_directory(workspace, tmp_path, monkeypatch):
    content = "# Zoë\r\n".encode("utf-8-sig")
    workspace.write_file(EXERCISE.file, content)
    monkeypatch.chdir(tmp_path)
    output = run_command("reset", "2", "--dir", workspace.path)
    run_command(*shlex.split(re.search(r"`celery-lab (.*)`", output)[1]))
    assert workspace.read_file(EXERCISE.file) == content


def test_reset_keeps_the_program_if_the_backup_fails(workspace):
    workspace.write_file(EXERCISE.file, b"work = 1\n")
    (workspace.path / "kept").touch()
    run_command("reset", "2", expected_status=2)
    assert workspace.read_program(EXERCISE) == "work = 1\n"


def test_missing_program_fails_and_reset_restores_it(workspace):
    workspace.get_program_path(EXERCISE).unlink()
    assert "celery-lab reset 2" in " ".join(run_command("check", "2", expected_status=1).split())
    assert "missing" in run_command("progress")
    run_command("reset", "2")
    assert workspace.read_program(EXERCISE) == EXERCISE.starter


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b'{"format": 1, "hin',
        b"[1]",
        b"\xff",
        b'{"verdict": "\xff"}',
        b'{"hints": "2"}',
        b'{"hints": -9}',
    ],
)
def test_invalid_progress_file_is_replaced(content, workspace):
    file = workspace.write_file(PROGRESS_FILE, content)
    assert "hints" not in run_command("progress")
    assert "Hint 1 of 3" in run_command("hint", "2")
    assert json.loads(file.read_bytes())["format"] == 1


def test_progress_file_with_a_newer_format_is_not_overwritten(workspace):
    content = b'{"format": 2, "hints": []}'
    file = workspace.write_file(PROGRESS_FILE, content)
    assert "newer release" in run_command("check", "2", expected_status=2)
    assert file.read_bytes() == content


def test_verdict_is_printed_when_nothing_can_be_saved(workspace):
    for name in ".progress", "timelines":
        (workspace.path / name).touch()
    output = run_command("check", "2", expected_status=1)
    assert "progress was not saved" in output
    assert "timeline was not saved" in output


def test_workspace_is_found_from_nearby_directories_or_a_file(workspace, tmp_path, monkeypatch):
    default_path = workspace.path.rename(tmp_path / "my-lab")
    for directory in default_path, default_path / "exercises", tmp_path:
        monkeypatch.chdir(directory)
        assert find_workspace().path == default_path
    other_path = default_path.rename(tmp_path / "other")
    assert find_workspace("other").path == other_path
    assert find_workspace(arguments=[f"other/{EXERCISE.file}"]).path == other_path


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["check", "webhok"], "Did you mean 06_webhook?"),
        (["hint", "12"], "No exercise named '12'"),
        (["hint", "2", "4"], "has hints 1 to 3, not 4"),
        (["restore", "2", "1"], "has no kept versions yet"),
        (["hint", "0"], "No exercise named '0'"),
        (["progress", "--dir", "nowhere"], "celery-lab start"),
        (["check", "kept/02_account_export.py"], "is not in the exercises/"),
        (["check", EXERCISE.file, "--dir", "kept"], "is not in the exercises/"),
    ],
)
def test_invalid_argument_is_reported(arguments, message, workspace):
    workspace.write_file("kept/02_account_export.py", b"")
    assert message in run_command(*arguments, expected_status=2)
