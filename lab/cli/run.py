"""`celery-lab run`, `cases` and `show`."""

import json
from typing import Any

import click
lazy from click.shell_completion import CompletionItem

from lab.cli import exit_codes, output
from lab.errors import LabError
lazy from lab import api, cases
lazy from lab.cli import pytest_request
lazy from lab.report import load
lazy from lab.runner.config import POOLS


def _complete_target(context: click.Context, parameter: click.Parameter, prefix: str) -> list[Any]:
    names = [name for name in cases.list_names() if name.startswith(prefix)]
    return names or [CompletionItem(prefix, type="file")]


def _complete_pool(context: click.Context, parameter: click.Parameter, prefix: str) -> list[str]:
    return [pool for pool in POOLS if pool.startswith(prefix)]


@click.command(
    "run",
    short_help="Run a task, and name the line that broke its limit.",
    epilog=exit_codes.DESCRIPTION,
)
@click.argument(
    "targets", nargs=-1, required=True, metavar="TARGET...", shell_complete=_complete_target
)
@click.option(
    "--pool",
    "pools",
    multiple=True,
    default=["gevent"],
    metavar="P",
    shell_complete=_complete_pool,
    help="gevent (the default), prefork, threads, solo or eventlet. May be repeated.",
)
@click.option("--time-limit", type=float, metavar="S", help="A hard limit, in place of the task's.")
@click.option("--soft-time-limit", type=float, metavar="S", help="A soft limit, likewise.")
@click.option("--args", metavar="JSON", default="[]", help="The task's arguments, as a list.")
@click.option("--kwargs", metavar="JSON", default="{}", help="Its keyword arguments, as an object.")
@click.option(
    "--backend-latency",
    type=float,
    metavar="MS",
    help="The delay of each reply from the result backend (default: 2).",
)
@click.option("--max-seconds", type=float, metavar="S", help="When to cut a run off (default: 30).")
@click.option(
    "--python",
    type=click.Path(readable=False),
    metavar="EXE",
    help="Run the worker with this interpreter. It does not need the lab.",
)
@click.option("--app", metavar="APP", help="The app to load first, as for `celery -A`.")
@click.option(
    "--sweep",
    type=int,
    metavar="N",
    help="Run N more times, with limits spread over the task's duration. Side effects repeat.",
)
@click.option("--guard", is_flag=True, help="Install the guard in gevent workers.")
@output.json_option
@output.plot_option
@click.option("--check", is_flag=True, help="Exit with 1 on findings, and 3 if inconclusive.")
@click.option("--pytest", "from_pytest", is_flag=True, hidden=True)
def run_targets(
    targets: tuple[str, ...],
    pools: tuple[str, ...],
    args: str,
    kwargs: str,
    as_json: bool,
    plot_file: str | None,
    check: bool,
    from_pytest: bool,
    **run_options: Any,
) -> int:
    """Run a reference case or a task of your own, and name the line that broke its limit.

    TARGET is a case's name, path/to/tasks.py:task or package.module:task.

    The app's broker and backend URLs lead to the lab's Redis. The task's other side effects are
    real: it writes to the same databases and calls the same services as ever.
    """
    if from_pytest:
        return pytest_request.serve_request(targets)
    output.check_plot_file(plot_file)
    with output.RunProgressBar() as progress_bar:
        report = api.run(
            *targets,
            pool=pools,
            args=_parse_json("--args", args, """'[1, "two"]'"""),
            kwargs=_parse_json("--kwargs", kwargs, """'{"n": 1}'"""),
            progress=progress_bar.update,
            **{name: value for name, value in run_options.items() if value is not None},
        )
    if as_json:
        output.print_json(report)
    else:
        print(report)
    output.save_plot(report, plot_file)
    verdicts = {outcome.verdict for outcome in report} if check else set()
    if "findings" in verdicts:
        return exit_codes.FAILED
    return exit_codes.INCONCLUSIVE if "inconclusive" in verdicts else exit_codes.OK


def _parse_json(flag: str, text: str, example: str) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        raise LabError(f"{flag} is not JSON: {error}. Write it like {flag} {example}.") from None


@click.command("cases")
def list_cases() -> None:
    """List the reference cases."""
    names = cases.list_names()
    width = max(map(len, names))
    for name in names:
        print(f"{name:{width}}  {cases.find_case(name).summary}")


@click.command("show")
@click.argument("file", type=click.Path(readable=False), metavar="RUN.json")
@output.plot_option
def show_saved_run(file: str, plot_file: str | None) -> None:
    """Print and redraw a saved run.

    RUN.json is what --json printed, or what save() wrote.
    """
    output.check_plot_file(plot_file)
    report = load(file)
    print(report)
    output.save_plot(report, plot_file)
