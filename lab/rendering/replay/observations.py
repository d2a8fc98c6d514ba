"""Everything that was recorded of one attempt's call stack, in order of time."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from lab.analysis.detectors.event_loop import BlockingPeriod
from lab.model import Attempt, Catch, Frame, Interrupt, Line, Stack


class Pause(NamedTuple):
    """A stack on which the body waits, blocks the event loop, or is found at a deadline."""

    at: float
    kind: Literal["wait", "block", "sample"]
    stack: Stack


class Handling(NamedTuple):
    """A handler of `interrupt` whose lines were not recorded."""

    at: float
    interrupt: Interrupt
    catch: Catch
    is_drop: bool

    def has_entered_body(self, header_line_count: int) -> bool:
        """An `except` clause is reported once for each of its lines that runs."""
        frame, dropped = self.catch.frame, self.interrupt.dropped
        line_count = sum(catch.frame == frame for catch in self.interrupt.handlers)
        return line_count > header_line_count or (dropped is not None and dropped.frame == frame)


type Observation = Line | Pause | Interrupt | Handling


def list_observations(
    attempt: Attempt, blocking_periods: list[BlockingPeriod]
) -> list[Observation]:
    observations: list[Observation] = [
        *(line for line in attempt.lines if _is_shown(line)),
        *(Pause(sample.at, "wait", sample.stack) for sample in attempt.waits),
        *_list_samples(attempt, blocking_periods),
    ]
    traced_interrupts = {exception.interrupt for exception in attempt.handled_exceptions}
    for interrupt in attempt.interrupts:
        is_traced = interrupt in traced_interrupts
        # A `Retry` is recorded when it is constructed, which is some time before it is raised.
        if interrupt.role != "retry":
            observations.append(interrupt)
        if not is_traced:
            observations += [
                Handling(item.at, interrupt, item, False) for item in interrupt.handlers
            ]
            if (catch := interrupt.dropped) and interrupt is not attempt.escaped:
                if not interrupt.handlers and interrupt.role != "retry":
                    observations.append(Handling(interrupt.at, interrupt, catch, False))
                observations.append(Handling(catch.at, interrupt, catch, True))
    stopped_at = attempt.stopped_at or 0
    observations = [item for item in observations if item.at <= stopped_at]
    return sorted(observations, key=lambda observation: observation.at)


def list_frames(attempt: Attempt) -> Iterator[Frame]:
    """Yield every frame that the attempt's replay can show, its task's `def` first."""
    if attempt.task.frame:
        yield attempt.task.frame
    samples = [*attempt.waits, *attempt.samples, *attempt.overdue]
    for items in attempt.lines, samples, attempt.interrupts, attempt.handled_exceptions:
        yield from (frame for item in items for frame in item.stack)
    yield from attempt.traceback
    for interrupt in attempt.interrupts:
        yield from (catch.frame for catch in [*interrupt.handlers, interrupt.dropped] if catch)


def _is_shown(line: Line) -> bool:
    closes_generator = line.handling and line.handling.lineage[:1] == ["builtins.GeneratorExit"]
    return bool(line.stack and line.stack[-1].source) and not closes_generator


def _list_samples(attempt: Attempt, blocking_periods: list[BlockingPeriod]) -> Iterator[Pause]:
    """A sample that the GIL delayed is dated from the start of the time that it represents."""
    periods = [period for period in blocking_periods if period.attempt is attempt]
    for sample in attempt.samples:
        at = sample.at - sample.seconds / 2 if sample.seconds > 0.1 else sample.at
        period = next((item for item in periods if item.started_at <= at <= item.ended_at), None)
        if period is not None:
            periods.remove(period)
            at = min(at, max(period.started_at, sample.at - sample.seconds) + 0.05)
        yield Pause(at, "sample" if period is None else "block", sample.stack)
    for sample in attempt.overdue:
        yield Pause(sample.at, "sample", sample.stack)
