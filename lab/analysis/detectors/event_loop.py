"""Detect tasks that block the event loop, and the tasks that they delay."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from lab.analysis.findings import TOLERANCE_SECONDS, Finding
from lab.model import Attempt, Frame, Run, WorkerRecord, find_application_frame


class BlockingPeriod(NamedTuple):
    """A period, longer than the tolerance, in which the loop ran no timer and polled no socket."""

    attempt: Attempt
    started_at: float
    ended_at: float
    seconds: float
    # The part of `seconds` for which the worker was waiting for a CPU.
    descheduled_seconds: float

    @property
    def is_certain(self) -> bool:
        return self.seconds - self.descheduled_seconds > TOLERANCE_SECONDS


def compute_overlap(spans: list[tuple[float, float]], started_at: float, ended_at: float) -> float:
    return sum(max(0.0, min(end, ended_at) - max(start, started_at)) for start, end in spans)


def compute_descheduled_seconds(
    run: Run, worker: WorkerRecord, started_at: float, ended_at: float
) -> float:
    """Return how much of a period `worker`'s main process spent stalled or waiting for a CPU."""
    return max(
        compute_overlap(spans, started_at, ended_at) for spans in (worker.cpu_waits, run.stalls)
    )


def find_blocking_periods(run: Run) -> Iterator[BlockingPeriod]:
    for attempt in run.attempts:
        for _, group in groupby(attempt.time_slices, key=lambda time_slice: time_slice.iteration):
            time_slices = list(group)
            seconds = sum(ended_at - started_at for started_at, ended_at, _ in time_slices)
            if seconds > TOLERANCE_SECONDS and attempt.worker:
                span = time_slices[0].started_at, time_slices[-1].ended_at
                descheduled_seconds = compute_descheduled_seconds(run, attempt.worker, *span)
                yield BlockingPeriod(attempt, *span, seconds, descheduled_seconds)


def detect_blocking(run: Run) -> Iterator[Finding]:
    """Yield `loop-blocked` for each certain period, longest first, then `starved`."""
    periods = [period for period in find_blocking_periods(run) if period.is_certain]
    periods.sort(key=lambda period: -period.seconds)
    for period in periods:
        task = period.attempt.task
        message = (
            f"{task.short_name} held the event loop for {period.seconds:.1f} s. "
            "No timer could fire in that time, and no other task could run."
        )
        yield Finding("loop-blocked", message, _find_blocking_line(period), task, period.started_at)
    for attempt in run.attempts if periods else ():
        for period in periods:
            if delay := _describe_delay(attempt, period):
                frame = _find_blocking_line(period)
                yield Finding("starved", delay, frame, attempt.task, period.ended_at)
                break


def _find_blocking_line(period: BlockingPeriod) -> Frame | None:
    seconds: dict[Frame, float] = defaultdict(float)
    for sample in period.attempt.samples:
        frame = find_application_frame(sample.stack)
        overlaps = period.started_at <= sample.at and sample.at - sample.seconds < period.ended_at
        if frame and overlaps:
            seconds[frame] += sample.seconds
    return max(seconds, key=seconds.__getitem__, default=period.attempt.task.frame)


def _describe_delay(attempt: Attempt, period: BlockingPeriod) -> str | None:
    """Return how `period` delayed another task's `attempt`, or None if it did not."""
    blocking_task = period.attempt.task
    if blocking_task is attempt.task or period.attempt.worker is not attempt.worker:
        return None
    started_at = attempt.limit_at if attempt.started_at is None else attempt.started_at
    queued = min(period.ended_at, started_at or 0) - max(period.started_at, attempt.due_at)
    name, cause = attempt.task.short_name, f"while {blocking_task.short_name} held the event loop"
    if queued > TOLERANCE_SECONDS:
        return f"{name} waited {queued:.1f} s to start {cause}."
    if _is_resumed_after(attempt, period):
        timed_out = ", and its limit passed" if attempt.reached_limit else ""
        return f"{name} could not resume for up to {period.seconds:.1f} s {cause}{timed_out}."
    return None


def _is_resumed_after(attempt: Attempt, period: BlockingPeriod) -> bool:
    """Return whether `attempt` was suspended before `period`, and ran as soon as it ended."""
    if attempt.started_at is None or attempt.started_at > period.started_at:
        return False
    gaps = (time_slice.started_at - period.ended_at for time_slice in attempt.time_slices)
    return any(0 <= gap < TOLERANCE_SECONDS / 2 for gap in gaps)
