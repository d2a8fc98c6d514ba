"""Serve the `celery_lab` fixture: `celery-lab run --json --pytest`."""

import inspect
import json
import os
import sys
import threading
from collections.abc import Sequence
from typing import Any

from celery_timeout_agent.testing import request as protocol
from lab import api
from lab.analysis.stop_check import describe_stop_failure
from lab.cli import exit_codes
from lab.errors import LabError, make_unknown_name_error
from lab.report import Outcome
from lab.runner.config import Worker
from lab.runner.runtime import get_runtime
from lab.runner.validation import check_number
from lab.version import VERSION


def serve_request(targets: Sequence[str]) -> int:
    """Run `targets` as the request on standard input says, and print the report as JSON."""
    request = _read_request()
    threading.Thread(target=_exit_with_client, daemon=True).start()
    get_runtime().get_supervisor()  # It must not import from the project's PYTHONPATH.
    os.environ.update(request["environment"])
    print(json.dumps(run_request(targets, request)))
    return exit_codes.OK


def run_request(targets: Sequence[str], request: protocol.Request) -> dict[str, Any]:
    """Return the saved form of the report, with the additions that the fixture needs."""
    options, within = _parse_options(request["options"]), request["within"]
    if within is not None:
        check_number("within", within, 3000)
        # A task that is still running 2 s after `within` has already failed the test.
        options.setdefault("max_seconds", within + 2)
    report = api.run(*targets, progress=_print_progress, **options)
    saved_report = report.to_json()
    runs = [
        {**saved_run, **_build_run_additions(outcome, within)}
        for saved_run, outcome in zip(saved_report["runs"], report, strict=True)
    ]
    additions = protocol.ReportAdditions(summary=str(report))
    return {**saved_report, **additions, "runs": runs}


def _read_request() -> protocol.Request:
    try:
        request: protocol.Request = json.loads(sys.stdin.readline())
        request_format = request["format"]
    except ValueError, LookupError, TypeError:
        raise LabError("--pytest is for the celery_lab fixture, which sends a request.") from None
    if request_format != protocol.FORMAT:
        raise LabError(
            f"This command is version {VERSION}, and cannot read a request of format "
            f"{request_format}. Install the lab and celery-timeout-agent from the same release."
        )
    return request


def _exit_with_client() -> None:
    """Exit when standard input closes, as it does if pytest is killed. The supervisor cleans up."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(exit_codes.INTERRUPTED)


def _parse_options(options: dict[str, Any]) -> dict[str, Any]:
    parameters = inspect.signature(api.run).parameters.values()
    names = [item.name for item in parameters if item.kind is item.KEYWORD_ONLY]
    _check_names("option", options, names)
    if "pool" not in options:
        return options
    pools = options["pool"] if isinstance(options["pool"], list) else [options["pool"]]
    return {**options, "pool": list(map(_parse_pool, pools))}


def _parse_pool(pool: Any) -> Any:
    if not isinstance(pool, dict):
        return pool
    _check_names("worker option", pool, list(inspect.signature(Worker).parameters))
    return Worker(**pool)


def _check_names(kind: str, values: dict[str, Any], known_names: list[str]) -> None:
    for name in values:
        if name not in known_names:
            raise make_unknown_name_error(kind, name, known_names)


def _print_progress(completed_count: int, total_count: int) -> None:
    print(protocol.PROGRESS_PREFIX, completed_count, total_count, file=sys.stderr, flush=True)


def _build_run_additions(outcome: Outcome, within: float | None) -> protocol.RunAdditions:
    return {
        "result": outcome.result,
        "log": outcome.log,
        "stop_failure": None if within is None else describe_stop_failure(outcome, within),
    }
