"""The stored scenario record of each program in `programs.py`.

To record them again, on an idle machine: `python -m tests.unit.workshop.recording [PATTERN]...`.
A pattern such as `webhook-*` selects programs by name; the default is all of them.
"""

import fnmatch
import gzip
import json
import sys
import sysconfig
import tempfile
from pathlib import Path

from lab.workshop.checking import checker, feedback
from lab.workshop.workspace.progress import compute_fingerprint
from tests.unit.workshop.programs import PROGRAMS_BY_NAME
from tools.harness import ROOT

RECORDS_DIRECTORY = Path(__file__).with_name("records")
SEED = 1


def load_record(name):
    stored = json.loads(gzip.decompress((RECORDS_DIRECTORY / f"{name}.json.gz").read_bytes()))
    assert stored["program"] == compute_fingerprint(PROGRAMS_BY_NAME[name].source), (
        f"The program has changed. Run: python -m {__name__} {name}"
    )
    return stored["record"]


def evaluate_stored_record(name):
    return checker.evaluate_record(PROGRAMS_BY_NAME[name].exercise, load_record(name))


def replace_delays(record, *events):
    """Return `record` with `events` as its only stall and CPU wait events."""
    *recorded_events, end_event = record["run"]["events"]
    kept_events = [event for event in recorded_events if event["kind"] not in ("stall", "cpu-wait")]
    return record | {"run": record["run"] | {"events": [*kept_events, *events, end_event]}}


def add_long_stall(record):
    """Return `record` with one stall that lasts for the whole run."""
    ended_at = record["run"]["events"][-1]["t"]
    return replace_delays(record, {"kind": "stall", "t": ended_at, "seconds": ended_at})


def record_program(program, directory):
    """Run `program` on live workers, from a file in `directory`."""
    file = directory / Path(program.exercise.file).name
    file.write_text(program.source)
    return checker.record_scenario(program.exercise, file, SEED)


def _store_record(program):
    """Record `program`. Return False, storing nothing, if load changed its verdict or hint."""
    with tempfile.TemporaryDirectory() as directory:
        record = record_program(program, Path(directory))
    result = checker.evaluate_record(program.exercise, record)
    first_unmet = next((item for item in result.expectations if not item.met), None)
    if first_unmet is not result.first_miss or result.verdict != program.expected_verdict:
        print(f"{program.name} was not stored:\n{feedback.format_result(result)}", file=sys.stderr)
        return False
    record["run"]["logs"] = {}
    text = json.dumps({"program": compute_fingerprint(program.source), "record": record})
    for local_path, replacement in [
        (directory, "/my-lab/exercises"),
        (sysconfig.get_path("purelib"), "/python/site-packages"),
        (sysconfig.get_path("stdlib"), "/python"),
        (str(ROOT), "/project"),
    ]:
        text = text.replace(local_path, replacement)
    (RECORDS_DIRECTORY / f"{program.name}.json.gz").write_bytes(gzip.compress(text.encode()))
    return True


if __name__ == "__main__":
    patterns = sys.argv[1:] or ["*"]
    names = [name for pattern in patterns for name in fnmatch.filter(PROGRAMS_BY_NAME, pattern)]
    if not names:
        sys.exit(f"No program matches {patterns}.")
    if failed_names := [name for name in names if not _store_record(PROGRAMS_BY_NAME[name])]:
        sys.exit(f"Not stored: {' '.join(failed_names)}")
