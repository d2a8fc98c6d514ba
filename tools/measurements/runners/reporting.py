"""The input and output that the runners share."""

import json
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from tools.measurements.workloads import WORKLOADS, Timing, classify_outcome


def read_timings() -> dict[str, Timing]:
    return {name: Timing(*values) for name, values in json.load(sys.stdin).items()}


@contextmanager
def report_outcome(name: str, timing: Timing) -> Iterator[None]:
    """Print how the block, which runs workload `name`, ended."""
    started_at, exception_name = time.monotonic(), None
    try:
        yield
    except BaseException as error:
        exception_name = type(error).__name__
        raise
    finally:
        outcome = classify_outcome(exception_name is None, time.monotonic() - started_at, timing)
        print(json.dumps([name, {"outcome": outcome, "raised": exception_name}]), flush=True)


def run_workload(name: str, *timing_values: float) -> None:
    """Run and report workload `name`. A queue serializes its `Timing` as `timing_values`."""
    timing = Timing(*timing_values)
    with report_outcome(name, timing):
        WORKLOADS[name](timing.work)
