"""Pure functions from a `Run` to its findings and verdict."""

from lab.analysis.findings import KINDS, TOLERANCE_SECONDS, Finding
from lab.analysis.verdict import AnalyzedRun

__all__ = ["KINDS", "TOLERANCE_SECONDS", "AnalyzedRun", "Finding"]
