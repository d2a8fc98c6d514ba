"""Keep every version of a file in kept/ before it is replaced.

A version is a plain copy with a number, such as kept/01_price_lookup_3.py. Nothing modifies or
deletes one, and equal contents share one. `replace_file` is the only way to overwrite a course
file: it holds the workspace's lock, and the copy is on the disk before the file changes.
"""

import glob
import os
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from lab.errors import LabError
from lab.workshop.workspace.directory import Workspace

KEPT_DIRECTORY = "kept"


class Version(NamedTuple):
    number: int
    file: str  # Relative to the workspace.
    content: bytes


def list_versions(workspace: Workspace, file: str) -> list[Version]:
    """Return the kept versions of `file`, a path relative to the workspace, oldest first."""
    versions = []
    for number, kept_file in _find_kept_files(workspace, file):
        if (content := workspace.read_file(kept_file)) is not None:
            versions.append(Version(number, kept_file, content))
    return versions


def keep_version(workspace: Workspace, file: str, content: bytes) -> Version:
    """Return the version of `file` that has `content`, and create it if there is none."""
    with workspace.acquire_lock():
        for version in list_versions(workspace, file):
            if version.content == content:
                return version
        number = max((number for number, _ in _find_kept_files(workspace, file)), default=0) + 1
        kept_file = _format_kept_file(file, number)
        _flush_to_disk(workspace.write_file(kept_file, content))
        return Version(number, kept_file, content)


def replace_file(workspace: Workspace, file: str, content: bytes) -> Version | None:
    """Write `content` to `file`. Return the version that it replaced, unless that is the same."""
    with workspace.acquire_lock():
        replaced = None
        # An editor takes no lock, and may save the file while the copy is being written.
        while (current := workspace.read_file(file)) not in (None, replaced and replaced.content):
            if current == content:
                return replaced
            assert current is not None
            replaced = keep_version(workspace, file, current)
        workspace.write_file(file, content)
        return replaced


def _format_kept_file(file: str, number: int | str) -> str:
    path = PurePosixPath(file)
    is_program = path.parent.name == "exercises" and path.suffix == ".py"
    directory = PurePosixPath(KEPT_DIRECTORY, "" if is_program else "course" / path.parent)
    return str(directory / f"{path.stem}_{number}{path.suffix}")


def _find_kept_files(workspace: Workspace, file: str) -> list[tuple[int, str]]:
    pattern = _format_kept_file(glob.escape(file), "*")
    names = glob.glob(pattern, root_dir=workspace.path)
    suffixes = {PurePosixPath(name).stem.rpartition("_")[2] for name in names}
    numbers = sorted({int(suffix) for suffix in suffixes if suffix.isdecimal()})
    return [(number, _format_kept_file(file, number)) for number in numbers]


def _flush_to_disk(path: Path) -> None:
    """Flush `path` and its directory entry, so that they survive a power failure."""
    for item in path, path.parent:
        descriptor = os.open(item, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:
            raise LabError(f"Cannot write {path}: {error.strerror}.") from None
        finally:
            os.close(descriptor)
