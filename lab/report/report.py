"""`Outcome` and `Report`: analyzed runs that display, save and load."""

import json
from collections.abc import Iterable, Iterator
from os import PathLike
from typing import Any

lazy from IPython.display import display

from lab import files
from lab.analysis import AnalyzedRun
from lab.errors import LabError, make_unknown_name_error
from lab.model import InconsistentRecordError
from lab.rendering import formatting, summary
from lab.report import saved_format
lazy from lab.rendering.replay import Replay
lazy from lab.rendering.timeline import Timeline
lazy from lab.report.display import NotebookReplay, NotebookTimeline
lazy from lab.report.loading import read_records


class Outcome(AnalyzedRun):
    """A run, with its findings and verdict."""

    @property
    def log(self) -> str:
        """The workers' output, with the paths of installed code shortened."""
        return formatting.shorten_paths("".join(self.logs.values()))

    def timeline(self, title: str | None = None) -> Timeline:
        """Return the figure of this run."""
        return NotebookTimeline([self], title)

    def replay(self, title: str | None = None) -> Replay:
        """Return the replay of this run, to step through or to save as one HTML file."""
        return NotebookReplay([self], title)

    def save(self, file: str | PathLike[str]) -> None:
        """Write the run as JSON, for `lab.load` and `celery-lab show`."""
        Report([self]).save(file)

    def to_json(self) -> saved_format.SavedRun:
        return saved_format.serialize_run(self)

    def __repr__(self) -> str:
        return f"<Outcome on {self.pool}: {formatting.format_headline(self)}>"

    def _ipython_display_(self) -> None:
        Report([self])._ipython_display_()


class Report:
    """Outcomes, by position or by pool: `report[0]`, `report["gevent"]`.

    A report of one outcome also has that outcome's attributes. A notebook displays a report as
    a summary and the replay; `print` gives the summary as text.
    """

    def __init__(self, outcomes: Iterable[Outcome]) -> None:
        self.outcomes = list(outcomes)

    def __len__(self) -> int:
        return len(self.outcomes)

    def __iter__(self) -> Iterator[Outcome]:
        return iter(self.outcomes)

    def __getitem__(self, key: int | str) -> Outcome:
        if isinstance(key, int):
            return self.outcomes[key]
        for outcome in self:
            if outcome.pool == key:
                return outcome
        pools = (outcome.pool for outcome in self)
        raise make_unknown_name_error("pool", key, pools, " in this report")

    def __getattr__(self, name: str) -> Any:
        is_public = not name.startswith("_") and name != "outcomes"
        if not is_public or (self.outcomes and not hasattr(self[0], name)):
            raise AttributeError(f"'Report' object has no attribute {name!r}", name=name, obj=self)
        if len(self) != 1:
            raise AttributeError(f"This report has {len(self)} runs. Pick one: report[0].{name}")
        return getattr(self[0], name)

    def __add__(self, other: Report) -> Report:
        """Join two reports, to see before and after on one axis."""
        return Report([*self, *other])

    def timeline(self, title: str | None = None) -> Timeline:
        """Return one figure, with a panel for each run."""
        return NotebookTimeline(self.outcomes, title)

    def replay(self, title: str | None = None) -> Replay:
        """Return the replay, with a tab for each run."""
        return NotebookReplay(self.outcomes, title)

    def to_json(self) -> saved_format.SavedReport:
        """Return what `--json` prints."""
        return saved_format.serialize_report(self.outcomes)

    def save(self, file: str | PathLike[str]) -> None:
        """Write the runs as JSON, for `lab.load` and `celery-lab show`."""
        files.write_atomically(file, json.dumps(self.to_json()).encode())

    def __str__(self) -> str:
        return summary.format_summary(self.outcomes)

    def __repr__(self) -> str:
        return f"<Report of {self.outcomes!r}>"

    def _ipython_display_(self) -> None:
        html = summary.render_summary_html(self.outcomes)
        display({"text/html": html, "text/plain": str(self)}, raw=True)
        display(self.replay())


def load(file: str | PathLike[str]) -> Report:
    """Read a report that `save` or `--json` wrote. It is analyzed again from its events."""
    outcomes = []
    for run_index, record in enumerate(read_records(file)):
        try:
            outcomes.append(Outcome(record))
        except InconsistentRecordError as error:
            location = f"event {error.event_index} of run {run_index}"
            raise LabError(f"{file} is damaged: {location} {error.description}.") from None
    return Report(outcomes)
