"""The time that recording the explorer's grid takes, against the same runs made serially."""

import time
from collections.abc import Iterator

from lab import cases
from tools.benchmarks.timing import Measurement
from tools.site import record_cases, recordings


def run_benchmark() -> Iterator[Measurement]:
    """The baseline is the sum of the runs' durations, which excludes all start-up time."""
    started_at, serial_seconds = time.perf_counter(), 0.0
    for batch in record_cases.split_into_batches(cases.list_names()):
        for column in recordings.COLUMNS:
            outcomes = record_cases.measure_cases(batch, recordings.get_run_options(column))
            serial_seconds += sum(outcome.ended_at for outcome in outcomes.values())
    elapsed = time.perf_counter() - started_at
    name = "The explorer's grid, against serial runs"
    detail = f"{elapsed:.0f} s against {serial_seconds:.0f} s"
    yield Measurement(name, detail, serial_seconds / elapsed, "x", 3)
