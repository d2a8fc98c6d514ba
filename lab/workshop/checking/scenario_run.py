"""The record of one scenario, and the queries that expectations make on it."""

from dataclasses import dataclass
from typing import Any, TypedDict

from lab.analysis.detectors import event_loop
from lab.model import Attempt, RunRecord, Task
from lab.report import Outcome
from lab.workshop.services import ServiceCall


class ScenarioRecord(TypedDict):
    """Everything that a verdict depends on, as JSON data."""

    seed: int  # Of the scenario's input.
    max_seconds: float
    run: RunRecord
    call_log: list[ServiceCall]
    jobs: dict[str, str]  # The id of each task that the scenario sent, by label.
    wait_timed_out: bool  # Whether any `CheckContext.wait_for_calls` timed out.
    restored_message_count: int


@dataclass(frozen=True)
class Job:
    """A task that the scenario sent."""

    run: ScenarioRun
    label: str
    task: Task

    def was_delayed_by_load(self, seconds: float) -> bool:
        return _was_delayed_by_load(self.run.outcome, self.task.attempts, seconds)


class ScenarioRun:
    """A read-only view of a `ScenarioRecord`."""

    def __init__(self, record: ScenarioRecord) -> None:
        self.record = record
        self.outcome = Outcome(record["run"])
        self._calls = record["call_log"]

    def get_job(self, label: str) -> Job:
        return Job(self, label, self.outcome.task(self.record["jobs"][label]))

    def get_call_values(self, kind: str, key: str) -> list[Any]:
        return [call["value"] for call in self._calls if (call["kind"], call["key"]) == (kind, key)]

    def get_call_kinds(self, *keys: str) -> list[str]:
        """Return the kind of each call for any of `keys`, in order."""
        return [call["kind"] for call in self._calls if call["key"] in keys]

    def get_rows(self, key: str) -> list[Any]:
        """Return the rows that the database has under `key` at the end of the run."""
        rows: list[Any] = []
        for call in self._calls:
            if (call["kind"], call["key"]) == ("saved", key):
                rows = [call["value"]]
            elif (call["kind"], call["key"]) == ("inserted", key):
                rows.append(call["value"])
        return rows

    def count_calls(self, kind: str) -> int:
        return sum(call["kind"] == kind for call in self._calls)

    def count_gevent_calls(self, kind: str) -> int:
        """Count the calls of `kind` that a gevent worker's own process made."""
        pids = {worker.pid for worker in self.outcome.workers if worker.pool == "gevent"}
        return sum(call["kind"] == kind and call["pid"] in pids for call in self._calls)

    def are_all_calls_on_gevent(self, kind: str) -> bool:
        return self.count_gevent_calls(kind) == self.count_calls(kind)

    def was_loop_blocked(self) -> bool:
        """Return whether a task blocked the event loop for longer than load explains."""
        return any(period.is_certain for period in event_loop.find_blocking_periods(self.outcome))

    def was_delayed_by_load(self, seconds: float) -> bool:
        return _was_delayed_by_load(self.outcome, self.outcome.attempts, seconds)


def _was_delayed_by_load(outcome: Outcome, attempts: list[Attempt], seconds: float) -> bool:
    """Return whether the machine, not the program, may have delayed `attempts` by `seconds`."""
    started_at = min(attempt.sent_at for attempt in attempts)
    ended_at = max(attempt.closed_at or outcome.ended_at for attempt in attempts)
    delays = [outcome.stalls, *(worker.cpu_waits for worker in outcome.workers)]
    delay = max(event_loop.compute_overlap(spans, started_at, ended_at) for spans in delays)
    return delay > seconds or any(map(_timed_out_storing_result, attempts))


def _timed_out_storing_result(attempt: Attempt) -> bool:
    """Return whether the limit fired although the body returned within half of it."""
    returned_early = attempt.finished and (attempt.duration or 0) < (attempt.hard_limit or 0) / 2
    return returned_early and attempt.limit_at is not None
