"""Correct a measured duration for the time that the machine did not run the workers."""

from lab.analysis.detectors.event_loop import compute_descheduled_seconds
from lab.model import Run


def subtract_cpu_waits(seconds: float, run: Run) -> float:
    """Return `seconds` less the recorded stalls or CPU waits of `run`'s most delayed worker.

    Compare this with an upper bound, and the uncorrected `seconds` with a lower bound.
    """
    delays = (compute_descheduled_seconds(run, worker, 0, run.ended_at) for worker in run.workers)
    return seconds - max(delays)
