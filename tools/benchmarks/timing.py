"""The result type and the timers that the benchmarks share."""

import statistics
import subprocess
import time
from collections.abc import Callable
from typing import NamedTuple


class Measurement(NamedTuple):
    """A measured `value` and its `target`: a lower bound, or an upper bound with `at_most`."""

    name: str
    detail: str
    value: float
    unit: str
    target: float
    at_most: bool = False

    @property
    def meets_target(self) -> bool:
        return self.value <= self.target if self.at_most else self.value >= self.target


def time_call(function: Callable[[], object]) -> float:
    """Call `function` and return the elapsed wall time in seconds."""
    started_at = time.perf_counter()
    function()
    return time.perf_counter() - started_at


def time_command(*argv: str, cwd: str | None = None) -> float:
    """Run `argv` and return the elapsed wall time in seconds. Raise if it exits with an error."""
    return time_call(lambda: subprocess.run(argv, cwd=cwd, capture_output=True, check=True))


def measure_medians(round_count: int, *samplers: Callable[[], float]) -> list[float]:
    """Return each sampler's median, interleaving the calls so that load affects all equally."""
    rounds = [[sampler() for sampler in samplers] for _ in range(round_count)]
    return [statistics.median(samples) for samples in zip(*rounds, strict=True)]
