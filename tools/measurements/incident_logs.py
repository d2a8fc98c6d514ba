"""Record the incident exercise's handouts: `python -m tools.measurements.incident_logs`."""

import re
import tempfile
from itertools import dropwhile
from pathlib import Path

from lab import files
from lab.errors import LabError
from lab.rendering import formatting, tables
from lab.report import Outcome
from lab.workshop.catalog import find_exercise
from lab.workshop.checking.checker import check_exercise
from lab.workshop.workspace.directory import Workspace
from lab.workshop.workspace.progress import compute_fingerprint

INCIDENT = find_exercise("incident")


def record_handouts() -> dict[str, str]:
    """Run the starter, and return each worker's log and the stored states, by file name."""
    with tempfile.TemporaryDirectory() as directory:
        workspace = Workspace(Path(directory).resolve())
        workspace.write_file(INCIDENT.file, INCIDENT.starter.encode())
        result = check_exercise(workspace, INCIDENT)
    if result.outcome is None:
        raise LabError(f"The starter did not run: {result.expectations[0].observed}")
    if result.outcome.machine_overloaded:
        raise LabError(result.outcome.reason)
    return format_handouts(result.outcome, workspace.path)


def format_handouts(outcome: Outcome, directory: Path) -> dict[str, str]:
    """Return the handouts by file name, for a run of the starter in the workspace `directory`."""
    logs = {
        f"{name}-worker-log.txt": _format_log(log, directory) for name, log in outcome.logs.items()
    }
    return {**logs, "states.txt": _format_states(outcome)}


def _format_log(log: str, directory: Path) -> str:
    """Return `log` from its first timestamped line on, without local paths and addresses."""
    log = formatting.shorten_paths(log.replace(f"{directory}/", ""))
    lines = dropwhile(lambda line: not re.match(r"\[\d{4}-", line), log.splitlines())
    return "".join(f"{line}\n" for line in lines if "Connected to" not in line)


def _format_states(outcome: Outcome) -> str:
    rows = [
        (
            task.id[:8],
            task.name,
            re.sub(r", '[^']+'\)", ", '...')", task.arguments),
            formatting.format_stored_states(task),
        )
        for task in outcome.tasks
    ]
    table = tables.format_table([("Id", "Task", "Arguments", "Stored state"), *rows])
    return (
        f"Recorded on real workers, from version {compute_fingerprint(INCIDENT.starter)} of the "
        f"source.\n{formatting.format_environment(outcome)}\n\n{table}\n"
    )


if __name__ == "__main__":
    for file_name, text in record_handouts().items():
        files.write_atomically(INCIDENT.directory / file_name, text.encode())
