"""What an experiment returns, and how it is saved and loaded."""

from lab.report.report import Outcome, Report, load
from lab.report.saved_format import FORMAT

__all__ = ["FORMAT", "Outcome", "Report", "load"]
