"""Real runs of the reference cases, stored in recordings/ so that a build starts no worker."""

import hashlib
import json
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

import lab
from lab import cases, files
from lab.errors import make_unknown_name_error
from lab.rendering import formatting
from lab.report import FORMAT, Outcome
from lab.runner.config import POOLS
from tools.harness import ROOT

RECORDINGS_DIRECTORY = ROOT / "recordings"
COLUMNS = (*POOLS, "gevent+guard")


def get_path(collection: str, case: str) -> Path:
    """Return the file of a case's runs. `collection` is `explorer`, `versions` or `essay`."""
    return RECORDINGS_DIRECTORY / collection / f"{case}.json"


def hash_source(case: str) -> str:
    """Return a digest of a case's source, whose line numbers its recordings contain."""
    return hashlib.sha256(cases.find_case(case).file.read_text("utf-8").encode()).hexdigest()[:16]


def save_outcomes(path: Path, source_digest: str, outcomes: Iterable[Outcome]) -> None:
    """Write only the records, without their logs, which are large and contain local paths."""
    runs = [{"record": {**outcome.record, "logs": {}}} for outcome in outcomes]
    document = {"format": FORMAT, "source": source_digest, "runs": runs}
    text = formatting.shorten_paths(json.dumps(document, separators=(",", ":")))
    path.parent.mkdir(parents=True, exist_ok=True)
    files.write_atomically(path, f"{text}\n".encode())


def load_report(collection: str, case: str) -> lab.Report:
    case_names = cases.list_names()
    if case not in case_names:
        raise make_unknown_name_error("case", case, case_names)
    path = get_path(collection, case)
    if not path.exists():
        raise lab.LabError(
            f"{case} has no recording. Run: python -m tools.site.record_cases {collection} {case}"
        )
    return load_file(path)


def load_file(path: Path) -> lab.Report:
    return _load_cached_report(path, path.stat().st_mtime_ns)


@lru_cache(maxsize=1024)
def _load_cached_report(path: Path, mtime_ns: int) -> lab.Report:
    """`mtime_ns` is in the cache key because `mkdocs serve` rebuilds in one process."""
    return lab.load(path)


def load_outcome(case: str, column: str) -> Outcome:
    """Return the explorer's run of `case` on one of `COLUMNS`."""
    if column not in COLUMNS:
        raise make_unknown_name_error("pool", column, COLUMNS)
    return load_report("explorer", case)[COLUMNS.index(column)]


def get_anchor(column: str) -> str:
    """Return the URL fragment that selects `column` on a case's page."""
    return column.replace("+", "-")


def get_run_options(column: str) -> list[str]:
    """Return the options of `celery-lab run` that select `column`."""
    pool, _, guard = column.partition("+")
    return ["--pool", pool, *(["--guard"] if guard else [])]
