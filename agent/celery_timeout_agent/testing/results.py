"""The fixture's results in a project without the lab: the command's JSON, as attributes."""

from collections.abc import Iterator, Mapping
from types import SimpleNamespace
from typing import Any


class JsonOutcome(SimpleNamespace):
    """One run. It has each field that `--json` prints, and `result`, `log` and `kinds`."""

    def __repr__(self) -> str:
        return f"<Outcome on {self.pool}: {self.state}, {self.verdict}>"


class JsonReport:
    """Outcomes, by position or by pool. A report of one outcome also has its attributes."""

    def __init__(self, document: Mapping[str, Any]) -> None:
        self._document = document
        self.outcomes = list(map(_build_outcome, document["runs"]))

    def __len__(self) -> int:
        return len(self.outcomes)

    def __iter__(self) -> Iterator[JsonOutcome]:
        return iter(self.outcomes)

    def __getitem__(self, key: int | str) -> JsonOutcome:
        if isinstance(key, int):
            return self.outcomes[key]
        for outcome in self:
            if outcome.pool == key:
                return outcome
        raise KeyError(f"No pool named {key!r} in {self!r}.")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "outcomes" or not hasattr(self[0], name):
            raise AttributeError(
                f"This report has no attribute {name!r}. Without the lab in pytest's "
                "environment, it has only the fields of `celery-lab run --json`."
            )
        if len(self) != 1:
            raise AttributeError(f"This report has {len(self)} runs. Pick one: report[0].{name}")
        return getattr(self[0], name)

    def to_json(self) -> Mapping[str, Any]:
        """Return what the command printed. `celery-lab show` reads a file that holds it."""
        return self._document

    def __str__(self) -> str:
        return str(self._document["summary"])

    def __repr__(self) -> str:
        return f"<Report of {self.outcomes!r}>"


def _build_outcome(run: Mapping[str, Any]) -> JsonOutcome:
    findings = [SimpleNamespace(**finding) for finding in run["findings"]]
    kinds = {finding.kind for finding in findings}
    return JsonOutcome(**{**run, "findings": findings, "kinds": kinds})
