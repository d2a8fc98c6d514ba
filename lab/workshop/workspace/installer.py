"""Create or upgrade a workspace.

A file that the learner has modified is never replaced. If a release also changes it, the new
version is written beside it, once. To distinguish the two kinds of change, the workspace has a
manifest with the hash of every version that was ever installed in it. A file that is replaced is
kept first.
"""

import hashlib
import itertools
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from lab.errors import LabError
from lab.workshop.workspace import versions
from lab.workshop.workspace.course_files import build_course_files
from lab.workshop.workspace.directory import Workspace

STATE_DIRECTORY = ".start"
MANIFEST_FILE = f"{STATE_DIRECTORY}/given.json"

# The hashes of the installed versions, by path relative to the workspace.
Manifest = dict[str, list[str]]


@dataclass
class InstallSummary:
    added: list[Path] = field(default_factory=list)
    updated: list[Path] = field(default_factory=list)
    conflicts: dict[Path, Path] = field(default_factory=dict)
    """The path of the new version, by the path of the modified file that was kept."""


def install_course(directory: Path) -> InstallSummary:
    """Bring `directory` up to date with this release."""
    course_files, workspace, summary = build_course_files(), Workspace(directory), InstallSummary()
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise LabError(
            f"Cannot create the directory {directory}: {error.strerror}. "
            "Name another, as in `celery-lab start ~/my-lab`."
        ) from None
    with workspace.acquire_lock():
        saved_manifest = _read_manifest(directory / MANIFEST_FILE)
        manifest = dict(saved_manifest)
        for name, content in course_files.items():
            installed_hashes, new_hash = manifest.get(name, []), _compute_hash(content)
            _install_file(workspace, name, content, installed_hashes, summary)
            if new_hash not in installed_hashes:
                manifest[name] = [*installed_hashes, new_hash]
        if manifest != saved_manifest:
            workspace.write_file(MANIFEST_FILE, msgspec.json.encode(manifest))
    return summary


def _install_file(
    workspace: Workspace,
    name: str,
    content: bytes,
    installed_hashes: list[str],
    summary: InstallSummary,
) -> None:
    path, new_hash = workspace.path / name, _compute_hash(content)
    for destination in _generate_destinations(path):
        is_missing = not os.path.lexists(destination)
        current_hash = _compute_hash(destination.read_bytes()) if destination.is_file() else None
        if current_hash == new_hash:
            return
        if is_missing or (current_hash in installed_hashes and not destination.is_symlink()):
            versions.replace_file(workspace, str(destination.relative_to(workspace.path)), content)
            if destination != path:
                summary.conflicts[path] = destination
            else:
                (summary.added if is_missing else summary.updated).append(path)
            return
        if new_hash in installed_hashes:
            return


def _generate_destinations(path: Path) -> Iterator[Path]:
    yield path
    yield path.with_stem(f"{path.stem}.new")
    yield from (path.with_stem(f"{path.stem}.new-{number}") for number in itertools.count(2))


def _compute_hash(content: bytes) -> str:
    """Hash a file; for a notebook only the cells, because JupyterLab rewrites the metadata.

    Existing manifests hold these hashes, so this reads plain JSON: nbformat normalizes cells.
    """
    with suppress(ValueError, LookupError, TypeError):
        cells = json.loads(content)["cells"]
        joined_cells = [cell | {"source": "".join(cell["source"])} for cell in cells]
        content = json.dumps(joined_cells, sort_keys=True).encode()
    return hashlib.sha256(content).hexdigest()[:16]


def _read_manifest(file: Path) -> Manifest:
    try:
        return msgspec.json.decode(file.read_bytes(), type=Manifest)
    except OSError, msgspec.DecodeError, UnicodeError:
        return {}  # Every file that differs from this release then counts as modified.
