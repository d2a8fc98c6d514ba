"""Synchronize an `%%exercise` cell with its file.

The cell's first line has the fingerprint of its base: the version of the file that it was created
from. The cell may overwrite only that version, or one that it saved itself.
"""

from contextlib import suppress
from enum import Enum, auto
from typing import NamedTuple

from lab.errors import LabError
from lab.workshop.catalog import Exercise
from lab.workshop.workspace import history
from lab.workshop.workspace.directory import Workspace
from lab.workshop.workspace.progress import compute_fingerprint


class SyncResult(Enum):
    SAVED = auto()
    FILE_IS_NEWER = auto()
    CONFLICT = auto()


class CellSync(NamedTuple):
    result: SyncResult
    replacement: history.Replacement | None = None


def format_cell(exercise: Exercise, program: str) -> str:
    return f"%%exercise {exercise.name} {compute_fingerprint(program)}\n{program.rstrip()}"


def save_cell(
    workspace: Workspace, exercise: Exercise, base_version: str, program: str
) -> CellSync:
    """Write `program` to the exercise's file, unless the file was modified elsewhere."""
    content = f"{program.rstrip()}\n".encode(errors="replace")
    with workspace.acquire_lock():
        file_content = workspace.read_file(exercise.file)
        cell_version, file_version = compute_fingerprint(program), base_version
        if file_content is not None:
            file_version = compute_fingerprint(workspace.read_program(exercise))
        progress, known_versions = workspace.read_progress(exercise), {base_version}
        if progress.cell_base == base_version:
            known_versions.add(progress.cell_saved)
        if file_version not in {*known_versions, cell_version}:
            # The cell is about to be replaced or merged, and may hold the last copy of its text.
            history.keep_program(workspace, exercise, content)
            if cell_version in known_versions:
                return CellSync(SyncResult.FILE_IS_NEWER)
            history.keep_program(workspace, exercise, file_content)
            return CellSync(SyncResult.CONFLICT)
        replacement = None
        if cell_version != file_version or file_content is None:
            replacement = history.save_program(workspace, exercise, content)
        # Without this record, the cell's next edit is a conflict, which loses nothing.
        with suppress(LabError), workspace.edit_progress(exercise) as progress:
            progress.cell_base, progress.cell_saved = base_version, cell_version
    return CellSync(SyncResult.SAVED, replacement)
