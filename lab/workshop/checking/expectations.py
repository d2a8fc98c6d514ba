"""`Expectation`, and the expectations that several exercises share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from lab.model import Attempt, Frame
from lab.rendering import formatting
lazy from lab.workshop.checking.scenario_run import Job

Status = Literal["met", "missed", "unsure"]

# How late a task may stop. Every incorrect program that this detects is at least twice as late.
STOP_TOLERANCE_SECONDS = 0.35
# A job that must succeed finishes at least twice this long before its limit.
SUCCESS_MARGIN_SECONDS = 0.15
# A job that must time out needs more than this beyond its limit.
TIMEOUT_MARGIN_SECONDS = 0.6
_INCOMPLETE_WORK_HINT = "The task must still do all of its work, on the input that it is given."


@dataclass(frozen=True)
class Expectation:
    """The fields after `met` apply only when it is false."""

    description: str
    met: bool
    observed: str
    hint: str
    may_be_load_related: bool = False

    @property
    def status(self) -> Status:
        if self.met:
            return "met"
        return "unsure" if self.may_be_load_related else "missed"


def describe_frame(frame: Frame) -> str:
    return f"{frame.function}(), line {frame.line} of {Path(frame.file).name}"


def describe_job(job: Job) -> str:
    task = job.task
    duration = formatting.format_seconds(task.body_ran)
    extent = f"for {duration}" if len(task.starts) == 1 else f"{len(task.starts)} times"
    states = formatting.format_stored_states(task)
    return f"{task.short_name}({job.label}) ran {extent}, and Celery stored {states}."


def get_enforced_limits(attempt: Attempt) -> list[float]:
    roles = attempt.worker.enforces if attempt.worker else []
    return list(filter(None, map(attempt.get_limit, roles)))


def expect_limit(job: Job, seconds: float) -> Expectation:
    """Expect the job's pool to enforce a limit of exactly `seconds`."""
    attempt = job.task.attempts[0]
    limits = get_enforced_limits(attempt)
    if limits:
        hint = "Moving the limit only moves the problem to another input. Put it back."
    elif attempt.soft_limit:
        hint = "The gevent pool never raises a soft limit. Put `time_limit` back."
    else:
        hint = "With no limit, one bad input can keep its slot forever. Put it back."
    description = f"The {seconds:g} s limit is still in force"
    observed = f"{job.task.short_name} ran under {formatting.format_limits(attempt)}."
    return Expectation(description, seconds in limits, observed, hint)


def expect_success(
    description: str,
    job: Job,
    actual: Any,
    expected: Any,
    hint: str = _INCOMPLETE_WORK_HINT,
    margin_seconds: float = SUCCESS_MARGIN_SECONDS,
) -> Expectation:
    """Expect SUCCESS and `actual == expected`. A delay of `margin_seconds` can explain a miss."""
    observed = describe_job(job)
    if actual != expected:
        observed += f" Expected {_format_value(expected)}, got {_format_value(actual)}."
    met = job.task.state == "SUCCESS" and actual == expected
    return Expectation(description, met, observed, hint, job.was_delayed_by_load(margin_seconds))


def expect_failure(description: str, job: Job, hint: str) -> Expectation:
    """Expect FAILURE. If a handler swallowed the timeout, `observed` names it."""
    findings = job.run.outcome.findings
    frames = (finding.frame for finding in findings if finding.kind == "timeout-swallowed")
    observed = describe_job(job)
    if frame := next(filter(None, frames), None):
        observed += f" The timeout ended in {describe_frame(frame)}."
    was_delayed = job.was_delayed_by_load(TIMEOUT_MARGIN_SECONDS)
    return Expectation(description, job.task.state == "FAILURE", observed, hint, was_delayed)


def expect_stop_within(description: str, job: Job, seconds: float, hint: str) -> Expectation:
    """Expect the job's attempts to run for at most `seconds` in total, plus the tolerance."""
    overrun = sum(attempt.duration or 0 for attempt in job.task.starts) - seconds
    met, was_delayed = overrun < STOP_TOLERANCE_SECONDS, job.was_delayed_by_load(overrun / 2)
    return Expectation(description, met, describe_job(job), hint, was_delayed)


def expect_no_rows(job: Job, key: str, hint: str) -> Expectation:
    rows = job.run.get_rows(key)
    observed = f"It saved {_format_value(rows)}"
    was_delayed = job.was_delayed_by_load(TIMEOUT_MARGIN_SECONDS)
    return Expectation("It saves nothing", not rows, observed, hint, was_delayed)


def _format_value(value: Any) -> str:
    return formatting.truncate_text(repr(value), 80)
