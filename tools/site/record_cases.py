"""Run the reference cases on live workers, and store the runs that the site shows."""

import json
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence

import click

from lab import LabError, cases
from lab.cli import exit_codes
from lab.cli.output import ProgressBar
from lab.errors import make_unknown_name_error
from lab.report import Outcome
from tools.harness import environments
from tools.site import case_groups, recordings

MAX_ATTEMPT_COUNT = 5
_WAITING_BATCH_SIZE = 10
_CPU_BOUND_BATCH_SIZE = 2  # One case for each of two cores.


def split_into_batches(names: Sequence[str]) -> Iterator[list[str]]:
    """Yield lists of cases that can run concurrently without overloading the machine."""
    for is_cpu_bound, size in (False, _WAITING_BATCH_SIZE), (True, _CPU_BOUND_BATCH_SIZE):
        group = [name for name in names if (name in case_groups.CPU_BOUND_CASES) == is_cpu_bound]
        yield from (group[index : index + size] for index in range(0, len(group), size))


def measure_cases(
    names: Sequence[str],
    run_options: Sequence[str],
    on_repeat: Callable[[Outcome], None] = lambda outcome: None,
) -> dict[str, Outcome]:
    """Run the cases concurrently, and repeat each run that an overloaded machine invalidated.

    `on_repeat` is called with each outcome that is discarded.

    Raises:
        LabError: If a case has no valid run in `MAX_ATTEMPT_COUNT` attempts.
    """
    valid_outcomes: dict[str, Outcome] = {}
    for _ in range(MAX_ATTEMPT_COUNT):
        outcomes = _run_cases([name for name in names if name not in valid_outcomes], run_options)
        overloaded = [outcome for outcome in outcomes if outcome.machine_overloaded]
        valid_outcomes |= {run.target: run for run in outcomes if not run.machine_overloaded}
        if not overloaded:
            return valid_outcomes
        for outcome in overloaded:
            on_repeat(outcome)
    raise LabError(
        f"No valid run of {overloaded[0].target} in {MAX_ATTEMPT_COUNT} attempts. "
        f"{overloaded[0].reason}"
    )


def _run_cases(names: Sequence[str], run_options: Sequence[str]) -> list[Outcome]:
    command = [sys.executable, "-m", "lab", "run", *names, *run_options, "--json"]
    process = subprocess.run(command, capture_output=True, text=True)
    if process.returncode:
        raise LabError(process.stderr.strip())
    return [Outcome(run["record"]) for run in json.loads(process.stdout)["runs"]]


def _list_run_options(collection: str) -> list[list[str]]:
    """Return the options of `celery-lab run` for each run in one recording of `collection`."""
    if collection == "explorer":
        return [recordings.get_run_options(column) for column in recordings.COLUMNS]
    interpreters = [str(environments.get_interpreter(name)) for name in case_groups.OLDER_RELEASES]
    return [
        ["--pool", pool, "--python", interpreter]
        for pool in case_groups.VERSIONED_POOLS
        for interpreter in [*interpreters, sys.executable]
    ]


def _select_cases(collection: str, names: Sequence[str]) -> list[str]:
    """Return `names` without duplicates, or every case of `collection` if there are none."""
    known_names = cases.list_names() if collection == "explorer" else case_groups.VERSIONED_CASES
    for name in names:
        if name not in known_names:
            raise make_unknown_name_error("case", name, known_names)
    return list(dict.fromkeys(names or known_names))


def _record_cases(collection: str, names: Sequence[str]) -> None:
    option_lists = _list_run_options(collection)
    discarded_outcomes: list[Outcome] = []
    run_count, total_count = 0, len(names) * len(option_lists)
    with ProgressBar("Recording") as progress_bar:
        for batch in split_into_batches(names):
            progress_bar.print_line(f"Recording {', '.join(batch)}")
            columns = []
            for run_options in option_lists:
                progress_bar.update(run_count, total_count)
                columns.append(measure_cases(batch, run_options, discarded_outcomes.append))
                run_count += len(batch)
            for name in batch:
                path = recordings.get_path(collection, name)
                outcomes = [column[name] for column in columns]
                recordings.save_outcomes(path, recordings.hash_source(name), outcomes)
    click.echo(
        f"Recorded {run_count} runs. "
        f"Runs repeated because the machine was overloaded: {len(discarded_outcomes)}."
    )


@click.command()
@click.argument("collection", type=click.Choice(["explorer", "versions"]))
@click.argument("names", nargs=-1, metavar="[CASE]...")
def main(collection: str, names: tuple[str, ...]) -> None:
    """Run reference cases on live workers, and store the runs in recordings/.

    The default is every case of the collection.
    """
    try:
        _record_cases(collection, _select_cases(collection, names))
    except LabError as error:
        click.echo(error, err=True)
        sys.exit(exit_codes.BAD_INPUT)


if __name__ == "__main__":
    main()
