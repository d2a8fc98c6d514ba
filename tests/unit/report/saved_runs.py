"""The files that earlier releases saved. See tests/fixtures/saved_runs/README.md."""

from tools.harness import ROOT

DIRECTORY = ROOT / "tests" / "fixtures" / "saved_runs"
FILES = sorted(DIRECTORY.glob("*.json"))
# Twelve runs, which have every kind of finding between them.
ALL_FINDINGS_FILE = DIRECTORY / "format-1.json"
