"""Measure, in each lesson, the time that a run and its figure take beyond the tasks' own time."""

import re
import statistics
from collections.abc import Iterator
from pathlib import Path

from lab.runner.completion import IDLE_PERIOD_SECONDS
from tools.benchmarks.timing import Measurement
from tools.harness import notebook_runner

MAX_OVERHEAD_SECONDS = 0.5


def _has_single_batch(source: str) -> bool:
    """Return whether a cell's runs are all concurrent, so that the longest is their total time."""
    call_count = len(re.findall(r"lab\.(?:run|workers)\(", source))
    return call_count == 1 and not re.search(r"(?m)^for |sweep=|\.py:", source)


def _measure_overheads(file: Path) -> list[float]:
    notebook = notebook_runner.read_notebook(file)
    results = notebook_runner.execute_notebook(notebook)
    overheads = []
    for cell in notebook_runner.get_code_cells(notebook):
        result = results[cell.id]
        if len(result.report) and _has_single_batch(cell.source):
            task_seconds = max(run.ended_at for run in result.report) - IDLE_PERIOD_SECONDS
            overheads.append(result.duration_seconds - task_seconds)
    # The first run also waits for the fork servers to start.
    return overheads[1:] or overheads


def run_benchmark() -> Iterator[Measurement]:
    means_by_lesson = {
        file.name[:2]: statistics.mean(overheads)
        for file in notebook_runner.list_lesson_files()
        if (overheads := _measure_overheads(file))
    }
    slow_lessons = ", ".join(
        f"{number} ({mean:.2f} s)"
        for number, mean in means_by_lesson.items()
        if mean > MAX_OVERHEAD_SECONDS
    )
    for statistic, detail, seconds in (
        ("median", f"of {len(means_by_lesson)}", statistics.median(means_by_lesson.values())),
        ("worst", f"over the target: {slow_lessons or 'none'}", max(means_by_lesson.values())),
    ):
        name = f"Overhead per experiment, {statistic} lesson"
        yield Measurement(name, detail, seconds, " s", MAX_OVERHEAD_SECONDS, at_most=True)
