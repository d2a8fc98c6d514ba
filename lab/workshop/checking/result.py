"""The result of a check, and its JSON form."""

from dataclasses import dataclass, field
from typing import Literal, TypedDict

from lab.workshop.catalog import Exercise
from lab.workshop.checking.expectations import Expectation, Status
lazy from lab.report import Outcome

Verdict = Literal["passed", "failed", "inconclusive"]


class SerializedExpectation(TypedDict):
    claim: str
    status: Status
    saw: str | None


class SerializedResult(TypedDict):
    name: str
    verdict: Verdict
    expectations: list[SerializedExpectation]
    hint: str | None
    task_seconds: float


@dataclass
class CheckResult:
    """`outcome` is None if the program failed before a run was recorded."""

    exercise: Exercise
    expectations: list[Expectation]
    outcome: Outcome | None = None
    warnings: list[str] = field(default_factory=list)

    @property
    def first_miss(self) -> Expectation | None:
        """The first unmet expectation that load cannot explain."""
        misses = (item for item in self.expectations if item.status == "missed")
        return next(misses, None)

    @property
    def verdict(self) -> Verdict:
        if self.first_miss:
            return "failed"
        return "passed" if all(item.met for item in self.expectations) else "inconclusive"

    @property
    def task_seconds(self) -> float:
        """Seconds for which at least one task's body was running."""
        attempts = self.outcome.attempts if self.outcome else []
        spans = sorted((attempt.started_at or 0, attempt.duration or 0) for attempt in attempts)
        total_seconds = covered_until = 0.0
        for started_at, duration in spans:
            total_seconds += max(0, started_at + duration - max(started_at, covered_until))
            covered_until = max(covered_until, started_at + duration)
        return total_seconds

    def to_json(self) -> SerializedResult:
        return {
            "name": self.exercise.name,
            "verdict": self.verdict,
            "expectations": list(map(_serialize_expectation, self.expectations)),
            "hint": self.first_miss.hint if self.first_miss else None,
            "task_seconds": round(self.task_seconds, 3),
        }


def _serialize_expectation(expectation: Expectation) -> SerializedExpectation:
    return {
        "claim": expectation.description,
        "status": expectation.status,
        "saw": None if expectation.met else expectation.observed,
    }
