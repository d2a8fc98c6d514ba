"""Run the essay's experiments on live workers, and store the runs that the home page shows."""

import fnmatch
import sys
from collections.abc import Sequence
from concurrent.futures import as_completed

import click

from lab import LabError
from lab.cli import exit_codes
from lab.cli.output import ProgressBar
from lab.errors import make_unknown_name_error
from tools.site.essay import runner, store
from tools.site.essay.experiments import EXPERIMENTS, Experiment
from tools.site.record_cases import MAX_ATTEMPT_COUNT


def _select_experiments(patterns: Sequence[str], only_stale: bool) -> list[Experiment]:
    names: set[str] = set()
    for pattern in patterns or ["*"]:
        if not (matches := fnmatch.filter(EXPERIMENTS, pattern)):
            raise make_unknown_name_error("experiment", pattern, EXPERIMENTS)
        names.update(matches)
    selected = (experiment for name, experiment in EXPERIMENTS.items() if name in names)
    return [item for item in selected if not only_stale or store.describe_staleness(item)]


def _record_once(experiments: Sequence[Experiment], keep_inconclusive: bool) -> dict[str, str]:
    """Store each valid run as it ends. Return the reason for each other one, by its name."""
    scheduler, reasons = runner.CoreScheduler(), {}
    with ProgressBar("Recording") as progress_bar, runner.create_executor() as executor:
        runs = {executor.submit(scheduler.run_experiment, item): item for item in experiments}
        for completed_count, run in enumerate(as_completed(runs), 1):
            experiment, outcome = runs[run], run.result()
            if outcome.verdict != "inconclusive" or keep_inconclusive:
                store.save_outcome(experiment, outcome)
            else:
                reasons[experiment.name] = str(outcome.reason)
            progress_bar.update(completed_count, len(runs))
    return reasons


def _record_experiments(experiments: Sequence[Experiment], keep_inconclusive: bool) -> None:
    remaining, repeat_count = experiments, 0
    for _ in range(MAX_ATTEMPT_COUNT):
        reasons = _record_once(remaining, keep_inconclusive)
        if not reasons:
            click.echo(
                f"Recorded {len(experiments)} runs. Inconclusive runs repeated: {repeat_count}."
            )
            return
        remaining = [EXPERIMENTS[name] for name in reasons]
        repeat_count += len(remaining)
    lines = (f"{name}: {reason}" for name, reason in sorted(reasons.items()))
    raise LabError("\n".join([f"No valid run in {MAX_ATTEMPT_COUNT} attempts of:", *lines]))


@click.command()
@click.argument("patterns", nargs=-1, metavar="[PATTERN]...")
@click.option("--stale", is_flag=True, help="Skip the experiments whose recording is current.")
@click.option(
    "--keep-inconclusive",
    is_flag=True,
    help="Store an inconclusive run as a draft, and do not repeat it. It counts as stale.",
)
def main(patterns: tuple[str, ...], stale: bool, keep_inconclusive: bool) -> None:
    """Run the essay's experiments on live workers, and store the runs in recordings/essay/.

    A PATTERN is a glob of names, such as 'cpu-*-prefork' or 'deadline-*'. The default is all.
    """
    try:
        _record_experiments(_select_experiments(patterns, stale), keep_inconclusive)
    except LabError as error:
        click.echo(error, err=True)
        sys.exit(exit_codes.BAD_INPUT)


if __name__ == "__main__":
    main()
