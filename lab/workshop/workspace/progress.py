"""The formats of an exercise's progress files."""

import hashlib
from dataclasses import asdict, dataclass
from pathlib import Path

import msgspec

from lab.errors import LabError

FORMAT = 1


@dataclass
class ExerciseProgress:
    """The field names are the keys on disk: renaming one discards learners' progress."""

    hints: int = 0  # How many have been shown.
    saw_solution: bool = False
    verdict: str = ""
    checked: str = ""  # The fingerprint of the program that got `verdict`.
    cell_base: str = ""  # The fingerprint on the first line of the cell that last saved the file.
    cell_saved: str = ""  # The fingerprint of the program that this cell saved.


@dataclass
class _Header:
    format: int = FORMAT


def compute_fingerprint(program: str) -> str:
    """Return a short hash of `program` that ignores leading and trailing whitespace."""
    return hashlib.sha256(program.strip().encode(errors="replace")).hexdigest()[:8]


def read_progress_file(file: Path) -> ExerciseProgress:
    """Return the saved progress, or the defaults if `file` is missing or invalid.

    Raise `LabError` if it has a newer format, so that the caller does not overwrite it.
    """
    try:
        content = file.read_bytes()
        if msgspec.json.decode(content, type=_Header).format > FORMAT:
            raise LabError(f"{file} is from a newer release. Upgrade the lab, or delete the file.")
        return msgspec.json.decode(content, type=ExerciseProgress)
    except OSError, msgspec.DecodeError, UnicodeError, RecursionError:
        return ExerciseProgress()


def read_verdicts_file(file: Path) -> dict[str, str]:
    """Return verdicts by fingerprint, or none if `file` is missing or invalid."""
    try:
        return msgspec.json.decode(file.read_bytes(), type=dict[str, str])
    except OSError, msgspec.DecodeError, UnicodeError:
        return {}


def serialize_progress(progress: ExerciseProgress) -> bytes:
    return msgspec.json.encode({"format": FORMAT, **asdict(progress)})
