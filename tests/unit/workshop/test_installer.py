"""`celery-lab start --no-launch`. tests/packaging covers the launch."""

import json
import re
from pathlib import Path

import nbformat
import pytest

from lab.workshop.catalog import EXERCISES
from lab.workshop.workspace import installer
from tests.unit.workshop.workspaces import get_exercise_files, run_command
from tools.harness import ROOT

LESSON_FILES = sorted(ROOT.glob("notebooks/*.ipynb"))


@pytest.fixture
def directory(tmp_path):
    return tmp_path / "Zoë's lab"


@pytest.fixture
def install_release(directory, monkeypatch):
    """Run the command as a release with these course files, and return its output."""

    def run_start(course_files):
        monkeypatch.setattr(installer, "build_course_files", lambda: course_files)
        return run_command("start", directory, "--no-launch")

    return run_start


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir() if path.is_file()}


def build_notebook(source):
    cell = nbformat.v4.new_code_cell(source, id="only")
    return json.dumps(nbformat.v4.new_notebook(cells=[cell])).encode()


def test_new_directory_has_the_exercises_and_the_lessons_without_outputs(directory):
    run_command("start", directory, "--no-launch")
    assert {file.name for file in directory.glob("lessons/*")} == {
        file.name for file in LESSON_FILES
    }
    for original in LESSON_FILES:
        copy = nbformat.read(directory / "lessons" / original.name, as_version=4)
        cells = nbformat.v4.reads(original.read_text()).cells
        assert [cell.source for cell in copy.cells] == [cell.source for cell in cells]
        assert not any(cell.get("outputs") or cell.get("execution_count") for cell in copy.cells)
    for name, content in get_exercise_files().items():
        assert (directory / name).read_bytes() == content


def test_welcome_page_lists_every_lesson_and_exercise(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_command("start", "--no-launch")
    welcome = nbformat.read("my-lab/welcome.ipynb", as_version=4)
    nbformat.validate(welcome)
    text = "\n".join(cell.source for cell in welcome.cells)
    links = re.findall(r"\]\((.*?)\)", text)
    assert links == [*(f"lessons/{file.name}" for file in LESSON_FILES), "exercises.ipynb"]
    assert all(Path("my-lab", link).is_file() for link in links)
    assert "1. [A 1 s limit, a 3 s task](lessons/01-one-second-limit.ipynb) (10 min)" in text
    assert all(exercise.title in text for exercise in EXERCISES)


def test_second_install_writes_nothing(directory):
    def install_and_get_inodes():
        installer.install_course(directory)
        return {path: path.stat().st_ino for path in directory.rglob("*")}

    assert install_and_get_inodes() == install_and_get_inodes()


def test_same_release_keeps_a_modified_file_silently(directory, install_release):
    install_release({"a.py": b"one"})
    (directory / "a.py").write_bytes(b"mine")
    assert "Kept" not in install_release({"a.py": b"one"})
    assert read_files(directory) == {"a.py": b"mine"}


def test_upgrade_updates_and_adds_files_but_removes_none(directory, install_release):
    install_release({"a.py": b"one", "dropped.py": b"one"})
    assert "added 1 file, updated 1 file" in install_release({"a.py": b"two", "b.py": b"two"})
    assert read_files(directory) == {"a.py": b"two", "b.py": b"two", "dropped.py": b"one"}


def test_upgrade_keeps_each_file_that_it_replaces(directory, install_release):
    paths = ["exercises/01_a.py", "lessons/[a].ipynb", "a.md"]
    for content in b"one", b"two", b"three":
        output = install_release(dict.fromkeys(paths, content))
    assert f"previous version of each updated file is in {directory}/kept" in output
    for pattern in "01_a_{}.py", "course/lessons/[a]_{}.ipynb", "course/a_{}.md":
        files = [directory / "kept" / pattern.format(number) for number in (1, 2)]
        assert [file.read_bytes() for file in files] == [b"one", b"two"]


def test_new_version_is_written_beside_a_modified_file_once(directory, install_release):
    install_release({"a.py": b"one"})
    (directory / "a.py").write_bytes(b"mine")
    assert "beside it, as a.new.py" in install_release({"a.py": b"two"})
    assert read_files(directory) == {"a.py": b"mine", "a.new.py": b"two"}
    (directory / "a.new.py").unlink()
    install_release({"a.py": b"two"})
    assert read_files(directory) == {"a.py": b"mine"}


def test_modified_new_version_is_also_kept(directory, install_release):
    install_release({"a.py": b"one"})
    (directory / "a.py").write_bytes(b"mine")
    install_release({"a.py": b"two"})
    install_release({"a.py": b"three"})
    assert read_files(directory) == {"a.py": b"mine", "a.new.py": b"three"}
    (directory / "a.new.py").write_bytes(b"also mine")
    install_release({"a.py": b"four"})
    assert read_files(directory) == {
        "a.py": b"mine",
        "a.new.py": b"also mine",
        "a.new-2.py": b"four",
    }


@pytest.mark.parametrize("has_outputs", [False, True])
def test_notebook_outputs_are_a_modification_but_metadata_is_not(
    directory, install_release, has_outputs
):
    install_release({"a.ipynb": build_notebook("old = 1\nold")})
    saved = nbformat.read(directory / "a.ipynb", as_version=4)
    saved.metadata["language_info"] = {"name": "python", "version": "3.15.0"}
    if has_outputs:
        saved.cells[0].outputs = [nbformat.v4.new_output("stream", text="1")]
    nbformat.write(saved, directory / "a.ipynb")
    install_release({"a.ipynb": build_notebook("new")})
    assert (b"old" in read_files(directory)["a.ipynb"]) == has_outputs
    assert ("a.new.ipynb" in read_files(directory)) == has_outputs


def test_deleted_file_is_restored(directory, install_release):
    install_release({"a.py": b"one"})
    (directory / "a.py").unlink()
    install_release({"a.py": b"one"})
    assert read_files(directory) == {"a.py": b"one"}


@pytest.mark.parametrize("manifest", [b"", b"[1]", b'{"a.py": 1}', b"\xff"])
def test_invalid_manifest_keeps_every_differing_file(directory, install_release, manifest):
    install_release({"a.py": b"one"})
    (directory / installer.MANIFEST_FILE).write_bytes(manifest)
    install_release({"a.py": b"two"})
    assert read_files(directory) == {"a.py": b"one", "a.new.py": b"two"}


def test_symlink_is_neither_replaced_nor_followed(directory, install_release, tmp_path):
    directory.mkdir()
    (directory / "a.py").symlink_to(tmp_path / "elsewhere")
    install_release({"a.py": b"one"})
    assert (directory / "a.py").is_symlink()
    assert read_files(directory) == {"a.new.py": b"one"}


def test_file_at_the_directory_path_is_reported(directory):
    directory.write_text("mine")
    output = run_command("start", directory, "--no-launch", expected_status=2)
    assert f"Cannot create the directory {directory}" in output
    assert directory.read_text() == "mine"


def test_empty_name_does_not_install_into_the_current_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_command("start", "", "--no-launch", expected_status=2)
    assert not list(tmp_path.iterdir())
