"""Run `celery-lab` as a user would."""

import json
import os
import subprocess
import sys
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

EXECUTABLE = str(Path(sys.executable).with_name("celery-lab"))


def run_celery_lab(
    *arguments: object, cwd: Path | None = None, **environment: str
) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [EXECUTABLE, *map(str, arguments)],
        cwd=cwd,
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
        timeout=180,
    )


def run_as_json(*arguments: object, **options: Any) -> Any:
    """Return the runs that `celery-lab run --json` prints."""
    process = run_celery_lab("run", *arguments, "--json", **options)
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout)["runs"]


def write_files(directory: Path, files: Mapping[str, str]) -> None:
    """Write each text, dedented, to its path under `directory`."""
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(textwrap.dedent(text))
