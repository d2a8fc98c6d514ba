"""Whatever a learner does, and wherever the lab crashes, no version of their work is lost."""

import itertools
import re
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from lab import files
from lab.workshop import notebook
from lab.workshop.catalog import find_exercise
from lab.workshop.checking import checker
from lab.workshop.checking.result import CheckResult
from lab.workshop.workspace import history, installer, versions
from lab.workshop.workspace.cell_sync import format_cell
from lab.workshop.workspace.directory import Workspace

EXERCISE = find_exercise(1)
STARTER = EXERCISE.starter.encode()
# The index of the write before which the process dies, if any.
crash_indexes = st.none() | st.integers(0, 4)


class Crash(BaseException):
    pass


class Learner(RuleBasedStateMachine):
    """Drives the notebook's real functions. Only the front end and the workers are simulated."""

    def __init__(self):
        super().__init__()
        self.directory = tempfile.TemporaryDirectory()
        self.workspace = Workspace(Path(self.directory.name))
        self.file = self.workspace.get_program_path(EXERCISE)
        self.edit_numbers = itertools.count()
        self.cells = [format_cell(EXERCISE, EXERCISE.starter)]
        self.saved_cells = list(self.cells)
        self.cell_history = list(self.cells)
        self.cell_index, self.writes_until_crash = 0, None
        self.messages, self.release = [], STARTER
        # Every content that the lab has written, replaced or checked.
        self.seen_contents = set()
        self.kept_files = {}
        self.write_atomically = files.write_atomically
        self.patch = pytest.MonkeyPatch()
        self.patch.setattr(files, "write_atomically", self.write_or_crash)
        self.patch.setattr(notebook, "find_workspace", lambda: Workspace(self.workspace.path))
        self.patch.setattr(notebook, "display", lambda output: self.messages.append(repr(output)))
        self.patch.setattr(notebook, "_set_next_cell", self.set_next_cell)
        self.patch.setattr(checker, "_check_file", self.check_file)
        self.patch.setattr(installer, "build_course_files", lambda: {EXERCISE.file: self.release})
        installer.install_course(self.workspace.path)

    def teardown(self):
        self.patch.undo()
        self.directory.cleanup()

    def write_or_crash(self, path, content):
        if self.writes_until_crash == 0:
            raise Crash
        if self.writes_until_crash:
            self.writes_until_crash -= 1
        if path == self.file.resolve() and self.file.exists():
            assert self.file.read_bytes() in self.read_kept_files().values()
            self.seen_contents.add(self.file.read_bytes())
        self.write_atomically(path, content)

    def check_file(self, exercise, file, seed):
        self.seen_contents.add(file.read_bytes())
        return CheckResult(exercise, [])

    def set_next_cell(self, source, *, replace):
        if replace:
            self.cells[self.cell_index] = source
        else:
            self.cells.append(source)

    def read_kept_files(self):
        return {path: path.read_bytes() for path in self.workspace.path.glob("kept/*.py")}

    def call_lab(self, crash_index, function, *arguments):
        """Call `function`. If it replaces the learner's work, it must say how to get that back."""
        before = self.workspace.read_file(EXERCISE.file)
        self.messages.clear()
        self.writes_until_crash = crash_index
        try:
            function(*arguments)
        except Crash:
            self.restart()
            return
        finally:
            self.writes_until_crash = None
        if before not in (None, STARTER, self.workspace.read_file(EXERCISE.file)):
            number = re.search(r"restore\(1, (\d+)\)", "".join(self.messages))[1]
            assert history.find_version(self.workspace, EXERCISE, number).content == before

    def pick_cell(self, index):
        self.cell_index = index % len(self.cells)
        return self.cells[self.cell_index]

    @rule(index=st.integers(0, 3))
    def edit_cell(self, index):
        source = f"{self.pick_cell(index)}\ncell = {next(self.edit_numbers)}"
        self.cells[self.cell_index] = source
        self.cell_history.append(source)

    @rule(data=st.data())
    def undo_in_cell(self, data):
        self.cells[self.cell_index] = data.draw(st.sampled_from(self.cell_history))

    @rule(index=st.integers(0, 3), crash_index=crash_indexes)
    def run_cell(self, index, crash_index):
        first_line, _, program = self.pick_cell(index).partition("\n")
        line = first_line.removeprefix("%%exercise")
        self.call_lab(crash_index, notebook._run_exercise_cell, line, program)

    @rule(index=st.integers(0, 3), crash_index=crash_indexes)
    def edit_and_run_cell(self, index, crash_index):
        self.edit_cell(index)
        self.run_cell(index, crash_index)

    @rule(encoding=st.sampled_from(["utf-8", "utf-8-sig"]), newline=st.sampled_from(["\n", "\r\n"]))
    def edit_file(self, encoding, newline):
        text = f"# Zoë\neditor = {next(self.edit_numbers)}\n"
        self.file.write_text(text, encoding=encoding, newline=newline)

    @rule(content=st.sampled_from([None, b""]))
    def delete_or_empty_file(self, content):
        self.file.unlink(missing_ok=True)
        if content is not None:
            self.file.write_bytes(content)

    @rule()
    def delete_progress(self):
        for file in self.workspace.path.glob(".progress/**/*.json"):
            file.unlink()

    @rule()
    def save_notebook(self):
        self.saved_cells = list(self.cells)

    @rule()
    def restart(self):
        self.cells, self.cell_index = list(self.saved_cells), 0

    @rule(name=st.sampled_from(["check", "reset", "solution"]), crash_index=crash_indexes)
    def call_function(self, name, crash_index):
        self.call_lab(crash_index, getattr(notebook, name), 1)

    @precondition(lambda self: self.kept_files)
    @rule(data=st.data())
    def restore(self, data):
        kept_versions = versions.list_versions(self.workspace, EXERCISE.file)
        version = data.draw(st.sampled_from(kept_versions))
        self.call_lab(None, notebook.restore, 1, version.number)
        assert self.file.read_bytes() == version.content

    @rule(crash_index=crash_indexes)
    def upgrade(self, crash_index):
        self.release = STARTER + b"release = %d\n" % next(self.edit_numbers)
        self.writes_until_crash = crash_index
        with suppress(Crash):
            installer.install_course(self.workspace.path)
        self.writes_until_crash = None

    @invariant()
    def check_that_every_version_can_be_restored(self):
        listed = {item.content for item in versions.list_versions(self.workspace, EXERCISE.file)}
        assert self.seen_contents - {STARTER} <= listed

    @invariant()
    def check_that_kept_files_never_change(self):
        previous_files, self.kept_files = self.kept_files, self.read_kept_files()
        assert previous_files.items() <= self.kept_files.items()


TestLearner = Learner.TestCase
TestLearner.settings = settings(
    max_examples=40,
    stateful_step_count=25,
    deadline=None,
    database=None,
    derandomize=True,
    suppress_health_check=list(HealthCheck),
)


def test_edit_that_lands_while_the_copy_is_written_is_kept_too(workspace, monkeypatch):
    file, flush_to_disk = workspace.get_program_path(EXERCISE), versions._flush_to_disk
    file.write_bytes(b"first")

    def save_in_editor(path):
        flush_to_disk(path)
        file.write_bytes(b"second")

    monkeypatch.setattr(versions, "_flush_to_disk", save_in_editor)
    assert versions.replace_file(workspace, EXERCISE.file, STARTER).content == b"second"
    kept_versions = versions.list_versions(workspace, EXERCISE.file)
    assert [version.content for version in kept_versions] == [b"first", b"second"]


def test_other_files_and_gaps_in_kept_are_left_alone(workspace):
    for name in "_2.py", "_notes.py", "_007.py":
        workspace.write_file(f"kept/{EXERCISE.name}{name}", b"mine")
    assert versions.keep_version(workspace, EXERCISE.file, b"new").number == 8
    assert [item.number for item in versions.list_versions(workspace, EXERCISE.file)] == [2, 8]
