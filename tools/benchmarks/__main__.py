"""`python -m tools.benchmarks [NAME...]`, which `make bench` runs."""

import compileall
import importlib

import click

from tools.benchmarks.timing import Measurement
from tools.harness import ROOT

DEFAULT_NAMES = (
    "startup",
    "cli",
    "probe",
    "timeline",
    "replay",
    "notebook",
    "guard",
    "exercise_checks",
    "explorer",
    "site",
)
NAMES = (*DEFAULT_NAMES, "first_run")


def format_measurement(measurement: Measurement) -> str:
    name, detail, value, unit, target, at_most = measurement
    status = "met" if measurement.meets_target else "MISSED"
    bound = "at most" if at_most else "at least"
    return f"{status:6} {name}: {value:.3g}{unit} ({detail}; target {bound} {target:.3g}{unit})"


@click.command(epilog=f"NAME is one of: {', '.join(NAMES)}. The default is all but first_run.")
@click.argument("names", nargs=-1, type=click.Choice(NAMES), metavar="[NAME]...")
def run_benchmarks(names: tuple[str, ...]) -> None:
    """Run benchmarks, and print each measurement beside its target. Use an idle machine."""
    # The installer has compiled the baseline's code to bytecode, so compile the lab's too.
    for directory in "lab", "agent/celery_timeout_agent":
        compileall.compile_dir(ROOT / directory, quiet=1)
    for name in names or DEFAULT_NAMES:
        for measurement in importlib.import_module(f"tools.benchmarks.{name}").run_benchmark():
            click.echo(format_measurement(measurement))


if __name__ == "__main__":
    run_benchmarks()
