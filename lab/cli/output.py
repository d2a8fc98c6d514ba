"""Output that several subcommands share: JSON, timelines and the progress bar."""

import json
import sys
from pathlib import PurePath
from typing import Any, Self

import click
lazy from tqdm import tqdm

from lab.errors import LabError
lazy from lab import files
lazy from lab.report import Report

json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON object and nothing else."
)
plot_option = click.option(
    "--plot",
    "plot_file",
    type=click.Path(readable=False),
    metavar="FILE",
    help="Save the timeline as .svg or .png, or a step-by-step replay as .html.",
)


class ProgressBar:
    """A context manager that draws a bar on standard error, if that is a terminal."""

    def __init__(self, description: str) -> None:
        self._description = description
        self._bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def update(self, completed_count: int, total_count: int) -> None:
        if not sys.stderr.isatty():
            return
        if self._bar is None:
            self._bar = tqdm(
                desc=self._description,
                total=total_count,
                leave=False,
                bar_format="{desc} |{bar:30}| {n} of {total}",
            )
        self._bar.n, self._bar.total = completed_count, total_count
        self._bar.refresh()
        if completed_count == total_count:
            self._bar.clear()

    def print_line(self, text: str) -> None:
        """Print `text` to standard output, above the bar. The next `update` redraws the bar."""
        if self._bar is not None:
            self._bar.clear()
        print(text, flush=True)


class RunProgressBar(ProgressBar):
    """Without a terminal, prints one line when the runs start."""

    def __init__(self) -> None:
        super().__init__("Running on live workers")

    def update(self, completed_count: int, total_count: int) -> None:
        super().update(completed_count, total_count)
        if completed_count == 0 and not sys.stderr.isatty():
            print(f"Running {total_count} on live workers...", file=sys.stderr)


def check_plot_file(plot_file: str | None) -> None:
    if plot_file is not None:
        if PurePath(plot_file).suffix.lower() not in (".svg", ".png", ".html"):
            raise LabError(f"--plot takes a .svg, .png or .html file, not '{plot_file}'.")
        files.check_writable(plot_file)


def save_plot(report: Report, plot_file: str | None) -> None:
    if plot_file is None:
        return
    if PurePath(plot_file).suffix.lower() == ".html":
        report.replay().save(plot_file)
        print(f"Saved the replay to {plot_file}", file=sys.stderr)
    else:
        report.timeline().save(plot_file)
        print(f"Saved the timeline to {plot_file}", file=sys.stderr)


def print_json(report: Report) -> None:
    print(json.dumps(report.to_json()))
