"""`python -m tools.benchmarks.repeatability [--busy] [--live] [RUN_COUNT]`."""

import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from tools.harness.command import run_celery_lab
from tools.harness.core_table import find_mismatches
from tools.harness.kernel import get_live_frame, start_interactive_kernel

_DEMO_CELL = """
from lab.cases import CORE
from lab.cli.demo import DEMO_POOLS
lab.run(*CORE, pool=DEMO_POOLS).save({path!r})
"""


def _run_demo_command() -> Any:
    process = run_celery_lab("demo", "--json")
    if not process.stdout:
        raise click.ClickException(f"celery-lab demo printed no report:\n{process.stderr}")
    return json.loads(process.stdout)["runs"]


def _run_demo_in_kernel() -> Any:
    """Run the demo's table in a new kernel that draws it live, and return its runs."""
    with tempfile.TemporaryDirectory() as directory, start_interactive_kernel() as kernel:
        path = Path(directory, "report.json")
        kernel.execute_cell("import lab")
        messages = kernel.execute_cell(_DEMO_CELL.format(path=str(path)))
        for message in messages:
            if message["msg_type"] == "error":
                raise click.ClickException("\n".join(message["content"]["traceback"]))
        frames = filter(None, map(get_live_frame, messages))
        drawing_count = len({frame.partition("<svg")[2] for frame in frames} - {""})
        if drawing_count < 2:
            raise click.ClickException(f"The live timeline was drawn {drawing_count} times.")
        click.echo(f"The live timeline was drawn {drawing_count} times.")
        return json.loads(path.read_bytes())["runs"]


def _classify_runs(runs: Any) -> str:
    """Return `right`, `wrong` or `inconclusive` for the demo's runs. Print any mismatches."""
    # A mismatch starts with its row's label. An inconclusive row cannot be wrong.
    inconclusive_labels = tuple(
        f"{run['target']} on {run['pool']}:" for run in runs if run["verdict"] == "inconclusive"
    )
    mismatches = [
        text for text in find_mismatches(runs) if not text.startswith(inconclusive_labels)
    ]
    if mismatches:
        click.echo("\n".join(mismatches))
        return "wrong"
    return "inconclusive" if inconclusive_labels else "right"


@click.command()
@click.argument("run_count", type=click.IntRange(min=1), default=20)
@click.option("--busy", is_flag=True, help="Keep every core busy with another process.")
@click.option("--live", is_flag=True, help="Run in a Jupyter kernel that draws the live timeline.")
def check_repeatability(run_count: int, busy: bool, live: bool) -> None:
    """Run the demo RUN_COUNT times (default: 20), and count how often its table is right.

    Exits with 1 if a table is wrong. To check a single core, run it under `taskset -c 0`.
    """
    with ExitStack() as stack:
        for _ in range((os.process_cpu_count() or 1) if busy else 0):
            load_process = subprocess.Popen([sys.executable, "-c", "while True: pass"])
            stack.enter_context(load_process)
            stack.callback(load_process.kill)
        run_demo = _run_demo_in_kernel if live else _run_demo_command
        counts = Counter(_classify_runs(run_demo()) for _ in range(run_count))
    click.echo(dict(counts))
    sys.exit(1 if counts["wrong"] else 0)


if __name__ == "__main__":
    check_repeatability()
