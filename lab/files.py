"""Write output files atomically, and read the end of logs."""

import os
from contextlib import suppress
from pathlib import Path

from lab.errors import LabError


def check_writable(file: str | os.PathLike[str]) -> None:
    """Raise the `LabError` that writing `file` would raise, before a run is spent on it."""
    path = Path(file)
    if path.is_dir():
        raise LabError(f"Cannot write {path}: it is a directory.")
    if not path.parent.is_dir():
        raise LabError(f"Cannot write {path}: there is no directory {path.parent}.")
    if not os.access(path.parent, os.W_OK):
        raise LabError(f"Cannot write {path}: the directory is read-only.")


def write_atomically(file: str | os.PathLike[str], content: bytes) -> None:
    path = Path(file)
    temporary_path = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        temporary_path.write_bytes(content)
        temporary_path.replace(path)
    except OSError as error:
        with suppress(OSError):
            temporary_path.unlink()
        raise LabError(f"Cannot write {path}: {error.strerror}.") from None


def read_tail(path: Path, max_bytes: int) -> str:
    """Return the last `max_bytes` of a log, or an empty string if it does not exist."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - max_bytes))
        return file.read(max_bytes).decode(errors="replace")
    return ""


def read_last_lines(path: Path, line_count: int) -> str:
    return "\n".join(read_tail(path, 2000).strip().splitlines()[-line_count:])
