"""A learner's directory: their programs and their progress."""

import fcntl
import os
import tokenize
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from lab import files
from lab.errors import LabError
from lab.workshop.catalog import EXERCISES, Exercise
from lab.workshop.workspace.progress import (
    ExerciseProgress,
    read_progress_file,
    read_verdicts_file,
    serialize_progress,
)


class Workspace:
    """Each thread needs an instance of its own."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._holds_lock = False

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Exclude every other writer of this directory. The lock is reentrant."""
        if self._holds_lock:
            yield
            return
        # Locking the directory itself needs no write permission, and a crash releases it.
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            self._holds_lock = True
            yield
        finally:
            self._holds_lock = False
            os.close(descriptor)

    def get_program_path(self, exercise: Exercise) -> Path:
        return self.path / exercise.file

    def read_program(self, exercise: Exercise) -> str:
        """Return the learner's program, decoded as Python decodes source files."""
        try:
            with tokenize.open(self.get_program_path(exercise)) as file:
                return file.read()
        except OSError as error:
            raise LabError(
                f"Cannot read {exercise.file}: {error.strerror}. "
                f"`celery-lab reset {exercise.number}` puts the starter there."
            ) from None
        except (SyntaxError, UnicodeError) as error:
            raise LabError(f"Cannot read {exercise.file}: {error}. Save it as UTF-8.") from None

    def read_file(self, relative_path: str) -> bytes | None:
        """Return a file's content, or None if it does not exist."""
        try:
            return (self.path / relative_path).read_bytes()
        except FileNotFoundError:
            return None
        except OSError as error:
            raise LabError(f"Cannot read {relative_path}: {error.strerror}.") from None

    def write_file(self, relative_path: str, content: bytes) -> Path:
        """Write a file atomically, following a symlink, and return its path."""
        file = self.path / relative_path
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise LabError(f"Cannot create {file.parent}: {error.strerror}.") from None
        files.write_atomically(file.resolve(), content)
        return file

    def read_progress(self, exercise: Exercise) -> ExerciseProgress:
        return read_progress_file(self.path / _get_progress_path(exercise))

    @contextmanager
    def edit_progress(self, exercise: Exercise) -> Iterator[ExerciseProgress]:
        """Yield the saved progress, and save it unless the block raises."""
        with self.acquire_lock():
            progress = self.read_progress(exercise)
            yield progress
            self.write_file(_get_progress_path(exercise), serialize_progress(progress))

    def read_verdicts(self, exercise: Exercise) -> dict[str, str]:
        """Return the latest verdict of each program that was checked, by its fingerprint."""
        progress = self.read_progress(exercise)
        latest = {progress.checked: progress.verdict} if progress.verdict else {}
        return read_verdicts_file(self.path / _get_verdicts_path(exercise)) | latest

    def save_verdict(self, exercise: Exercise, fingerprint: str, verdict: str) -> None:
        """Make `verdict` the exercise's status. An empty one means that it is not checked."""
        with self.edit_progress(exercise) as progress:
            verdicts = self.read_verdicts(exercise) | ({fingerprint: verdict} if verdict else {})
            self.write_file(_get_verdicts_path(exercise), msgspec.json.encode(verdicts))
            progress.verdict, progress.checked = verdict, fingerprint if verdict else ""


def find_workspace(directory: str | None = None, arguments: Iterable[str] = ()) -> Workspace:
    """Return the workspace at `directory`, or the one that holds the files among `arguments`.

    With neither, search the current directory, ./my-lab and the parent directory.
    """
    root = None if directory is None else Path(directory).expanduser().resolve()
    for file in (Path(argument).absolute() for argument in arguments if Path(argument).is_file()):
        file_root = file.parent.parent.resolve()
        if file.parent.name != "exercises" or root not in (None, file_root):
            raise LabError(f"{file} is not in the exercises/ of the directory in use.")
        root = file_root
    candidates = [root] if root else [Path.cwd(), Path.cwd() / "my-lab", Path.cwd().parent]
    for path in candidates:
        if any((path / exercise.file).is_file() for exercise in EXERCISES):
            return Workspace(path)
    raise LabError(
        f"There are no exercises in {candidates[0]}. Create a directory of them with "
        "`celery-lab start`, or name yours with --dir."
    )


def _get_progress_path(exercise: Exercise) -> str:
    # One file per exercise, so that concurrent checks do not overwrite each other's verdicts.
    return f".progress/{exercise.name}.json"


def _get_verdicts_path(exercise: Exercise) -> str:
    return f".progress/verdicts/{exercise.name}.json"
