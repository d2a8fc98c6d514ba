"""The JSON of a saved report. Only `format` and each run's `record` are read back."""

from collections.abc import Sequence
from typing import TypedDict

from lab.analysis import AnalyzedRun, Finding
from lab.model import Frame, RunRecord

FORMAT = 2


class SavedLocation(TypedDict):
    file: str | None
    line: int | None
    function: str | None
    source: str


class SavedFinding(SavedLocation):
    kind: str
    message: str
    advice: str
    lesson: str
    count: int


class SavedRun(TypedDict):
    target: str
    pool: str
    guard: bool
    time_limit: float | None
    soft_time_limit: float | None
    state: str
    states: list[str]
    exception: str | None
    result_after: float | None
    body_ran: float | None
    finished: bool
    effects: list[str]
    limit_reached: bool
    verdict: str
    reason: str | None
    findings: list[SavedFinding]
    stack_at_limit: list[SavedLocation]
    record: RunRecord


class SavedReport(TypedDict):
    format: int
    environment: dict[str, str | float | None]
    runs: list[SavedRun]


def serialize_report(runs: Sequence[AnalyzedRun]) -> SavedReport:
    saved_runs = list(map(serialize_run, runs))
    return {"format": FORMAT, "environment": runs[0].environment, "runs": saved_runs}


def serialize_run(run: AnalyzedRun) -> SavedRun:
    first = run.main.starts[0] if run.main.starts else None
    return {
        "target": run.target,
        "pool": run.pool,
        "guard": any(worker.guarded for worker in run.workers),
        "time_limit": first.hard_limit if first else None,
        "soft_time_limit": first.soft_limit if first else None,
        "state": run.state,
        "states": run.states,
        "exception": run.exception,
        "result_after": _round_seconds(run.result_after),
        "body_ran": _round_seconds(run.body_ran),
        "finished": run.finished,
        "effects": run.effects,
        "limit_reached": run.limit_reached,
        "verdict": run.verdict,
        "reason": run.reason,
        "findings": list(map(_serialize_finding, run.findings)),
        "stack_at_limit": list(map(_serialize_location, first.stack_at_limit if first else ())),
        "record": run.record,
    }


def _round_seconds(seconds: float | None) -> float | None:
    return None if seconds is None else round(seconds, 3)


def _serialize_location(item: Frame | Finding) -> SavedLocation:
    return {"file": item.file, "line": item.line, "function": item.function, "source": item.source}


def _serialize_finding(finding: Finding) -> SavedFinding:
    return {
        "kind": finding.kind,
        **_serialize_location(finding),
        "message": finding.message,
        "advice": finding.advice,
        "lesson": finding.lesson,
        "count": finding.count,
    }
