"""The time from `make demo` in a fresh clone, with empty caches, to its table.

Compares HEAD with release 0.1.0. Both download their packages, so this needs a package index.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from tools.benchmarks.timing import Measurement
from tools.harness import ROOT
from tools.harness.environments import run_command

BASELINE_COMMIT = "5973583"
TARGET_SPEEDUP = 2
LAST_ROW_PREFIX = "soft-limit "


def time_first_demo(revision: str) -> float:
    """Return the seconds until `make demo` prints its table in a fresh clone of `revision`."""
    with tempfile.TemporaryDirectory() as directory:
        clone = Path(directory, "clone")
        run_command("git", "clone", "--no-checkout", ROOT, clone)
        run_command("git", "checkout", "--detach", revision, cwd=clone)
        environment = os.environ | {
            "PIP_CACHE_DIR": f"{directory}/pip-cache",
            "UV_CACHE_DIR": f"{directory}/uv-cache",
            "PYTHONUNBUFFERED": "1",
        }
        started_at = time.perf_counter()
        with subprocess.Popen(
            ["make", "demo", f"PYTHON={sys.executable}"],
            cwd=clone,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as process:
            assert process.stdout is not None
            timed_lines = [(line, time.perf_counter() - started_at) for line in process.stdout]
    for line, elapsed_seconds in timed_lines:
        if line.startswith(LAST_ROW_PREFIX):
            return elapsed_seconds
    output = "".join(line for line, _ in timed_lines)
    raise RuntimeError(f"make demo printed no table at {revision}:\n{output}")


def run_benchmark() -> Iterator[Measurement]:
    # HEAD goes first, so that a caching proxy in front of the index cannot favor it.
    head_seconds = time_first_demo("HEAD")
    baseline_seconds = time_first_demo(BASELINE_COMMIT)
    yield Measurement(
        "`make demo` in a fresh clone, until its table",
        f"{head_seconds:.1f} s against {baseline_seconds:.1f} s at {BASELINE_COMMIT}",
        baseline_seconds / head_seconds,
        "x sooner",
        TARGET_SPEEDUP,
    )
