"""The essay's recordings: one file for each experiment, in recordings/essay/."""

import json
from importlib.metadata import version
from pathlib import Path

from lab import LabError
from lab.report import FORMAT, Outcome
from tools.site import recordings
from tools.site.essay.experiments import Experiment

RECORD_STALE_COMMAND = "python -m tools.site.record_essay --stale"


def get_path(name: str) -> Path:
    return recordings.get_path("essay", name)


def save_outcome(experiment: Experiment, outcome: Outcome) -> None:
    recordings.save_outcomes(get_path(experiment.name), experiment.digest, [outcome])


def load_outcome(name: str) -> Outcome:
    if not get_path(name).exists():
        raise LabError(f"{name} has no recording. Run: {RECORD_STALE_COMMAND}")
    return recordings.load_file(get_path(name))[0]


def describe_staleness(experiment: Experiment) -> str | None:
    """Return why `experiment` must be recorded again, or None if its recording is current."""
    path = get_path(experiment.name)
    if not path.exists():
        return "it has no recording"
    document = json.loads(path.read_bytes())
    if document["source"] != experiment.digest:
        return "its source has changed"
    if document["format"] != FORMAT:
        return f"it has format {document['format']}, not {FORMAT}"
    outcome = load_outcome(experiment.name)
    if outcome.environment["celery"] != version("celery"):
        return f"it was recorded on Celery {outcome.environment['celery']}"
    return outcome.reason if outcome.verdict == "inconclusive" else None
