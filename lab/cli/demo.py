"""`celery-lab demo`."""

import sys
lazy from pathlib import Path

import click

from lab.cli import output
from lab.errors import LabError
lazy from lab import api, cases, files
lazy from lab.rendering import formatting, tables
lazy from lab.report import Outcome, Report

DEMO_POOLS = ["gevent", "prefork"]


@click.command("demo")
@output.json_option
@click.option(
    "--out",
    "output_directory",
    type=click.Path(readable=False),
    metavar="DIR",
    help="Where to save the timelines (default: timelines; with --json, nowhere).",
)
def run_demo(as_json: bool, output_directory: str | None) -> None:
    """Run the five core cases on gevent and prefork."""
    output_directory = output_directory or (None if as_json else "timelines")
    if output_directory:
        _create_output_directory(Path(output_directory))
    with output.RunProgressBar() as progress_bar:
        report = api.run(*cases.CORE, pool=DEMO_POOLS, progress=progress_bar.update)
    if as_json:
        output.print_json(report)
    else:
        print(format_demo(report), flush=True)
    if output_directory:
        for name, case_report in _group_by_case(report).items():
            case_report.timeline().save(Path(output_directory, f"{name}.svg"))
        print(
            f"Saved the timelines in {output_directory}/. Next: celery-lab run bare-except",
            file=sys.stderr,
        )


def format_demo(report: Report) -> str:
    """Format the table of a report that has each core case on each of `DEMO_POOLS`."""
    rows = [[name, *map(_format_outcome, runs)] for name, runs in _group_by_case(report).items()]
    reasons = (outcome.reason or "" for outcome in report if outcome.verdict == "inconclusive")
    lines = [
        "\nEach task has a 1 s limit and 3 s of work.\n",
        tables.format_table([["Case", *DEMO_POOLS], *rows]),
        "",
        *dict.fromkeys(reasons),
        formatting.format_environment(report[-1]),
    ]
    return "\n".join(lines)


def _group_by_case(report: Report) -> dict[str, Report]:
    return {name: Report(run for run in report if run.target == name) for name in cases.CORE}


def _create_output_directory(directory: Path) -> None:
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise LabError(
            f"Cannot make {directory}: {error.strerror}. Name another with --out."
        ) from None
    files.check_writable(directory / "cpu-loop.svg")


def _format_outcome(outcome: Outcome) -> str:
    if outcome.verdict == "inconclusive":
        return "inconclusive"
    seconds = formatting.format_seconds(outcome.result_after)
    result = f"{outcome.exception or outcome.state} at {seconds}"
    if "finished-but-failed" in outcome.kinds:
        return f"finished, then {result}"
    if "limit-ignored" in outcome.kinds:
        return f"limit ignored, {result}"
    if "timeout-swallowed" in outcome.kinds and outcome.finished:
        return f"timeout swallowed, {result}"
    if outcome.target == "except-exception" and not outcome.effects:
        return f"handler skipped, {result}"
    return result
