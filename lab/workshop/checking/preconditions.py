"""Faults that invalidate any exercise's expectations: a crash, a hang or an undelivered task."""

from collections.abc import Iterator

from lab.analysis.detectors import event_loop
from lab.model import Run
from lab.model.entities import Stack, find_application_frame
from lab.rendering import formatting
from lab.workshop.checking.expectations import Expectation, describe_frame
from lab.workshop.checking.scenario_run import ScenarioRun

# A task that raises one of these has a bug. It did not fail intentionally.
_PROGRAMMING_ERRORS = {
    "AttributeError",
    "EncodeError",
    "ImportError",
    "IndexError",
    "KeyError",
    "ModuleNotFoundError",
    "NameError",
    "RecursionError",
    "TypeError",
    "UnboundLocalError",
    "WorkerLostError",
    "ZeroDivisionError",
}
# A delay of this length can use up a task's limit before its body starts.
_START_MARGIN_SECONDS = 0.2


class PreconditionError(Exception):
    """A run cannot be evaluated. `expectation` is the precondition that it missed."""

    def __init__(self, expectation: Expectation) -> None:
        super().__init__(expectation.observed)
        self.expectation = expectation


def check_preconditions(run: ScenarioRun) -> None:
    """Raise `PreconditionError` for the first precondition that `run` misses."""
    for detect in _detect_crashes, _detect_hang, _detect_unconsumed_queues, _detect_unstarted_tasks:
        if expectation := next(detect(run), None):
            raise PreconditionError(expectation)


def _detect_crashes(run: ScenarioRun) -> Iterator[Expectation]:
    for task in run.outcome.tasks:
        if task.exception in _PROGRAMMING_ERRORS:
            call, message = formatting.format_call(task), task.writes[-1].message
            location = _describe_location(task.attempts[-1].traceback)
            yield Expectation(
                "The program runs without crashing",
                False,
                f"{call} raised {task.exception}{location}: {message}",
                "Fix that first. Keep each task's name and arguments as the starter has them.",
            )


def _detect_hang(run: ScenarioRun) -> Iterator[Expectation]:
    outcome, max_seconds = run.outcome, run.record["max_seconds"]
    if outcome.cut_off is None:
        return
    attempt = next((attempt for attempt in outcome.attempts if attempt.cut_at is not None), None)
    if attempt is None:
        observed = f"Tasks or their children were still running after {max_seconds:g} s."
    else:
        samples = sorted([*attempt.samples, *attempt.overdue], key=lambda sample: sample.at)
        location = _describe_location(samples[-1].stack) if samples else ""
        call = formatting.format_call(attempt.task)
        observed = f"{call} was still running after {max_seconds:g} s{location}."
    threshold = max_seconds / 2
    yield Expectation(
        "Every task ends",
        False,
        observed,
        "The checker stopped it. Look for a loop, a retry or a wait that never ends.",
        run.was_delayed_by_load(threshold) and not _was_loop_blocked_for(outcome, threshold),
    )


def _detect_unconsumed_queues(run: ScenarioRun) -> Iterator[Expectation]:
    consumed_queues = {"", *(queue for worker in run.outcome.workers for queue in worker.queues)}
    for attempt in run.outcome.attempts:
        if attempt.queue not in consumed_queues:
            yield Expectation(
                "Every task reaches a worker",
                False,
                f"{attempt.task.short_name} went to the queue {attempt.queue!r}, and stayed there.",
                "No worker consumes that queue. The docstring says which there are.",
            )


def _detect_unstarted_tasks(run: ScenarioRun) -> Iterator[Expectation]:
    for task in run.outcome.tasks:
        if task.attempts and not task.starts:
            call, states = formatting.format_call(task), formatting.format_stored_states(task)
            yield Expectation(
                "Every task starts",
                False,
                f"{call} never started, and Celery stored {states}.",
                "Look for a countdown, an expiry, a tiny limit or a task that is not registered.",
                run.was_delayed_by_load(_START_MARGIN_SECONDS),
            )


def _describe_location(stack: Stack) -> str:
    frame = find_application_frame(stack)
    return f" in {describe_frame(frame)}" if frame else ""


def _was_loop_blocked_for(run: Run, seconds: float) -> bool:
    """Return whether one task blocked the loop for `seconds`, counting CPU waits but not stalls."""
    return any(
        period.seconds - event_loop.compute_overlap(run.stalls, period.started_at, period.ended_at)
        > seconds
        for period in event_loop.find_blocking_periods(run)
    )
