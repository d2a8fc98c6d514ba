"""Collect a run's findings, and decide its verdict."""

from typing import Literal

from lab.analysis.detectors import DETECTORS
from lab.analysis.detectors.exception_handlers import is_foreign_timeout
from lab.analysis.findings import KINDS, Finding
from lab.analysis.overload import describe_overload
from lab.model import Attempt, Run, RunRecord, apply_recorded_events

Verdict = Literal["clean", "findings", "inconclusive"]
_CONTROL_FLOW_EXCEPTIONS = {"celery.exceptions.TaskPredicate", "greenlet.GreenletExit"}


class AnalyzedRun(Run):
    """A finished run, with its findings and verdict."""

    def __init__(self, record: RunRecord) -> None:
        super().__init__(record)
        apply_recorded_events(self)
        self.findings: list[Finding] = _collect_findings(self)
        """What went wrong, the likeliest cause first."""
        overload = describe_overload(self, self.findings)
        self.machine_overloaded = overload is not None
        verdict, reason = _decide_verdict(self, overload)
        self.verdict: Verdict = verdict
        """`clean`, `findings` or `inconclusive`."""
        self.reason: str | None = reason
        """Why it is inconclusive, or why it is no all-clear."""

    @property
    def kinds(self) -> set[str]:
        """The kinds of its findings."""
        return {finding.kind for finding in self.findings}

    @property
    def limit_reached(self) -> bool:
        """Whether any task got as far as one of its limits."""
        return any(attempt.reached_limit for attempt in self.attempts)


def _collect_findings(run: Run) -> list[Finding]:
    """Return one finding for each kind and line, the likeliest cause first."""
    merged: dict[tuple[object, ...], Finding] = {}
    for detector in DETECTORS:
        for finding in detector(run):
            affected_name = finding.task.name if finding.kind == "starved" else None
            first = merged.setdefault((finding.kind, finding.frame, affected_name), finding)
            if first is not finding:
                first.count += 1
                first.also |= {finding.task} - {first.task}
    order = list(KINDS)
    return sorted(merged.values(), key=lambda finding: order.index(finding.kind))


def _decide_verdict(run: AnalyzedRun, overload: str | None) -> tuple[Verdict, str | None]:
    if overload:
        reason = f"The machine was overloaded: {overload}. Run it again when it is less busy."
        return "inconclusive", reason
    problem = _describe_incomplete_run(run)
    if run.findings:
        return "findings", problem
    if problem:
        return "inconclusive", problem
    return "clean", None if run.limit_reached else _describe_unreached_limit(run)


def _describe_incomplete_run(run: Run) -> str | None:
    if problem := next(filter(None, map(_describe_crash, run.attempts)), run.cut_off):
        return problem
    if not any(attempt.started_at is not None for attempt in run.attempts):
        return "No task started."
    if any(map(_is_unfinished, run.attempts)):
        return "The record ends while a task is still in progress."
    return None


def _is_unfinished(attempt: Attempt) -> bool:
    if attempt.started_at is None or not attempt.worker or attempt.worker.exited_at is not None:
        return False
    return attempt.closed_at is None or attempt.cut_at is not None


def _describe_crash(attempt: Attempt) -> str | None:
    task = attempt.task
    if attempt.started_at is None or attempt is not task.starts[-1]:
        return None
    if attempt.limit_interrupts or attempt.limit_at is not None or "REVOKED" in task.states:
        return None
    if is_foreign_timeout(attempt) or attempt.failed_by_guard:
        return None
    if attempt.died:
        return f"The process that ran {task.short_name} died."
    if task.state == "RETRY" and task.exception not in (None, "Retry", "NoneType"):
        cause = f"{task.exception}: {task.writes[-1].message}"
    elif attempt.exception and _CONTROL_FLOW_EXCEPTIONS.isdisjoint(attempt.exception_mro):
        cause = f"{attempt.exception}: {attempt.exception_text}"
    else:
        return None
    return f"{task.short_name} crashed, and not from a limit: {cause.removesuffix(': ')}"


def _describe_unreached_limit(run: Run) -> str:
    has_limit = any(attempt.first_deadline is not None for attempt in run.attempts)
    fact = (
        "The limit was never reached" if has_limit else "With no time limit set, none was reached"
    )
    return f"{fact}, so this is no all-clear: it does not show what a timeout would do."
