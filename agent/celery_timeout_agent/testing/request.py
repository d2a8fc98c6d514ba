"""What the fixture and `celery-lab run --json --pytest` exchange.

The fixture writes a `Request` as one line of JSON to the command's standard input, and keeps that
open for as long as it lives. The command prints the usual report, with the additions below.
"""

from typing import Any, TypedDict

FORMAT = 1
# Starts a line on standard error, before the numbers of completed runs and of all runs.
PROGRESS_PREFIX = "celery-lab progress:"


class Request(TypedDict):
    format: int
    options: dict[str, Any]  # Keyword arguments of `lab.run`. A `Worker` is an object.
    within: float | None  # For `assert_stops`.
    environment: dict[str, str]  # Variables for the workers.


class RunAdditions(TypedDict):
    result: Any
    log: str
    stop_failure: str | None  # Why the task did not stop `within` seconds.


class ReportAdditions(TypedDict):
    summary: str
