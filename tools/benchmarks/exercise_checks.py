"""How much longer a check of an exercise takes than the tasks that it runs."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from lab.errors import LabError
from lab.workshop.catalog import EXERCISES, Exercise
from lab.workshop.checking.checker import check_exercise
from lab.workshop.workspace.directory import Workspace
from tools.benchmarks.timing import Measurement

TARGET_SECONDS = 2


def run_benchmark() -> Iterator[Measurement]:
    """Yield the largest overhead among the solutions, including the timeline.

    `notebook` is a check in a process that has run one before; `command` is a new process.
    """
    with tempfile.TemporaryDirectory() as directory:
        workspace = Workspace(Path(directory))
        for exercise in EXERCISES:
            workspace.write_file(exercise.file, exercise.solution.encode())
        _measure_in_process(workspace, EXERCISES[-1])  # Starts the servers.
        for mode, measure in ("notebook", _measure_in_process), ("command", _measure_command):
            overheads = [measure(workspace, exercise) for exercise in EXERCISES]
            yield Measurement(
                f"A check's time beyond its tasks', worst, {mode}",
                f"median {statistics.median(overheads):.2f} s",
                max(overheads),
                " s",
                TARGET_SECONDS,
                at_most=True,
            )


def _measure_in_process(workspace: Workspace, exercise: Exercise) -> float:
    started_at = time.perf_counter()
    result = check_exercise(workspace, exercise)
    if result.outcome is None:
        raise LabError(f"{exercise.name} did not run: {result.expectations[0].observed}")
    result.outcome.timeline().svg()
    return time.perf_counter() - started_at - result.task_seconds


def _measure_command(workspace: Workspace, exercise: Exercise) -> float:
    command = [sys.executable, "-m", "lab", "check", exercise.name, "--json"]
    started_at = time.perf_counter()
    process = subprocess.run(command, cwd=workspace.path, stdout=subprocess.PIPE)
    elapsed = time.perf_counter() - started_at
    return elapsed - float(json.loads(process.stdout)["exercises"][0]["task_seconds"])
