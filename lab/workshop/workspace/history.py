"""Save, list and restore the versions of an exercise's program."""

import difflib
import importlib.util
import time
from typing import NamedTuple

from lab.errors import LabError
from lab.rendering.formatting import escape_unprintable
from lab.workshop.catalog import Exercise
from lab.workshop.workspace import versions
from lab.workshop.workspace.directory import Workspace
from lab.workshop.workspace.progress import compute_fingerprint
from lab.workshop.workspace.versions import Version

_MAX_CHANGE_LENGTH = 44


class Replacement(NamedTuple):
    """A version of the learner's own that is no longer in the file."""

    version: Version
    verdict: str  # Empty if it was never checked.
    is_rollback: bool  # Whether the file now has an earlier version.


def decode_program(content: bytes) -> str:
    """Decode `content` as Python would, or with replacement characters if Python cannot."""
    try:
        return importlib.util.decode_source(content)
    except SyntaxError, UnicodeError, LookupError:
        return content.decode(errors="replace")


def keep_program(workspace: Workspace, exercise: Exercise, content: bytes | None) -> Version | None:
    """Keep `content` now, unless it is the starter: an editor may overwrite it at any time."""
    if content is None or content == exercise.starter.encode():
        return None
    return versions.keep_version(workspace, exercise.file, content)


def save_program(workspace: Workspace, exercise: Exercise, content: bytes) -> Replacement | None:
    """Write the exercise's file, and keep both its old and its new content."""
    with workspace.acquire_lock():
        verdicts = workspace.read_verdicts(exercise)
        if (current := workspace.read_file(exercise.file)) not in (None, content):
            assert current is not None
            versions.keep_version(workspace, exercise.file, current)  # It gets the lower number.
        saved = keep_program(workspace, exercise, content)
        replaced = versions.replace_file(workspace, exercise.file, content)
    if replaced is None or replaced.content == exercise.starter.encode():
        return None
    verdict = verdicts.get(_get_fingerprint(replaced), "")
    return Replacement(replaced, verdict, saved is None or saved.number < replaced.number)


def restore_program(workspace: Workspace, exercise: Exercise, content: bytes) -> Replacement | None:
    """Write `content` as `save_program` does, and restore the verdict that it had, if any."""
    fingerprint = compute_fingerprint(decode_program(content))
    with workspace.acquire_lock():
        is_starter = content == exercise.starter.encode()
        verdict = "" if is_starter else workspace.read_verdicts(exercise).get(fingerprint, "")
        # First, so that no error can follow the replacement and hide it from the learner.
        workspace.save_verdict(exercise, fingerprint, verdict)
        return save_program(workspace, exercise, content)


def describe_replacement(replacement: Replacement, restore_call: str) -> str:
    """Tell the learner where their version is, and that `restore_call` brings it back."""
    version = replacement.version
    verdict = ", which passed," if replacement.verdict == "passed" else ""
    return (
        f"Your previous version{verdict} is in `{version.file}`. "
        f"To get it back, run `{restore_call}`."
    )


def find_version(workspace: Workspace, exercise: Exercise, number: int | str) -> Version:
    kept_versions = versions.list_versions(workspace, exercise.file)
    for version in kept_versions:
        if str(version.number) == str(number):
            return version
    if not kept_versions:
        raise LabError(describe_empty_history(exercise))
    numbers = ", ".join(str(version.number) for version in kept_versions)
    raise LabError(f"{exercise.name} has no version {number!r}. Choose from: {numbers}.")


def build_version_rows(workspace: Workspace, exercise: Exercise) -> list[dict[str, str]]:
    """Return one table row for each kept version, oldest first."""
    verdicts, current = workspace.read_verdicts(exercise), workspace.read_file(exercise.file)
    rows, previous_program = [], exercise.starter
    for version in versions.list_versions(workspace, exercise.file):
        program = decode_program(version.content)
        kept_at = time.localtime((workspace.path / version.file).stat().st_mtime)
        status = verdicts.get(_get_fingerprint(version), "not checked")
        is_starter = program == exercise.starter
        rows.append(
            {
                "Version": str(version.number),
                "Kept": time.strftime("%Y-%m-%d %H:%M", kept_at),
                "Status": status + ", in the file now" * (version.content == current),
                "First change": "(the starter)"
                if is_starter
                else _describe_change(previous_program, program),
            }
        )
        previous_program = program
    return rows


def describe_empty_history(exercise: Exercise) -> str:
    return f"{exercise.name} has no kept versions yet. Each one that you save or check is kept."


def _get_fingerprint(version: Version) -> str:
    return compute_fingerprint(decode_program(version.content))


def _describe_change(old_program: str, new_program: str) -> str:
    """Return the first line that `new_program` adds, or else the first that it removes."""
    lines = difflib.unified_diff(old_program.splitlines(), new_program.splitlines(), n=0)
    changes = [f"{line[0]} {line[1:].strip()}" for line in list(lines)[2:] if line[1:].strip()]
    change = next((line for sign in "+-" for line in changes if line[0] == sign), "(whitespace)")
    change = escape_unprintable(change)
    return change if len(change) <= _MAX_CHANGE_LENGTH else f"{change[: _MAX_CHANGE_LENGTH - 1]}…"
