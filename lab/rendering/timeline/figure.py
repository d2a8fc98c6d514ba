"""The timeline: the execution of each task, beside the states that Celery stored."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

lazy from matplotlib.figure import Figure

from lab import files
from lab.analysis import AnalyzedRun
from lab.errors import LabError
from lab.rendering import formatting
from lab.rendering.timeline import lanes
from lab.rendering.timeline.layout import MARGIN, Page
from lab.rendering.timeline.matplotlib_renderer import render_figure, render_png
from lab.rendering.timeline.scene import METADATA_KEY, Scene
from lab.rendering.timeline.svg import render_svg

WIDE, NARROW = 720, 350


def check_format(file: str | PathLike[str]) -> str:
    """Return the suffix of `file`. Raise `LabError` unless it is `.svg` or `.png`."""
    suffix = Path(file).suffix.lower()
    if suffix not in (".svg", ".png"):
        raise LabError(f"A timeline is saved as .svg or .png, and '{file}' is neither.")
    return suffix


class Timeline:
    """One figure, with a panel for each run on a shared axis. A notebook displays it."""

    def __init__(self, runs: Sequence[AnalyzedRun], title: str | None = None) -> None:
        self._runs, self._title = runs, title
        self._lanes = [lanes.build_lanes(run, run.findings) for run in runs]

    @property
    def description(self) -> str:
        """The figure in words, as alt text."""
        panels = (
            f"On {formatting.format_pools(run)}: {formatting.format_headline(run)}."
            for run in self._runs
        )
        return " ".join(["Timeline.", *panels])

    def build_scene(self, width: float = WIDE) -> Scene:
        return self.build_page(width).scene

    def build_page(self, width: float = WIDE) -> Page:
        page = Page(width, max(lanes.compute_end_time(run) for run in self._runs) * 1.02)
        if self._title:
            page.add_paragraph(self._title, size=16, bold=True)
        has_several_targets = len({run.target for run in self._runs}) > 1
        for index, run in enumerate(self._runs):
            if index or self._title:
                page.add_separator()
            target = f"{run.target} on " if has_several_targets else ""
            page.add_paragraph(f"{target}{formatting.format_pools(run)}", "muted", 12, bold=True)
            page.add_paragraph(formatting.format_headline(run), size=14, bold=True)
            if run.machine_overloaded:
                page.add_paragraph(f"Inconclusive. {run.reason}", "overdue")
            for lane in self._lanes[index]:
                page.add_lane(lane)
            page.add_axis()
        page.add_legend()
        page.y += 4
        for line in dict.fromkeys(formatting.format_environment(run) for run in self._runs):
            page.add_paragraph(line, "muted", 10.5)
        page.scene.height, page.scene.description = page.y + MARGIN, self.description
        return page

    def svg(self, width: float = WIDE) -> str:
        """Return the figure as SVG, which follows the reader's light or dark scheme."""
        return render_svg(self.build_scene(width))

    def png(self, width: float = WIDE) -> bytes:
        """Return the figure as PNG."""
        return render_png(self.build_page(width))

    def to_figure(self, width: float = WIDE) -> Figure:
        """Return the figure as a matplotlib figure, to annotate.

        Its one axes covers the lanes. x is in seconds, and y goes from 0 to 1.

        ```python
        figure = report.timeline().to_figure()
        figure.axes[0].axvline(2.5, color="red")
        figure.savefig("annotated.png")
        ```
        """
        return render_figure(self.build_page(width))

    def save(self, file: str | PathLike[str]) -> None:
        """Write the figure to a `.svg` or `.png` file."""
        files.write_atomically(
            file, self.png() if check_format(file) == ".png" else self.svg().encode()
        )

    def __repr__(self) -> str:
        return self.description

    def _repr_mimebundle_(self, **_: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        metadata = {"alt": self.description, "narrow": self.svg(NARROW)}
        return {"image/svg+xml": self.svg()}, {METADATA_KEY: metadata}
