"""The timeline under the player, without the headline that would give the ending away."""

from dataclasses import replace
from itertools import takewhile

from lab.analysis import AnalyzedRun
from lab.rendering import formatting
from lab.rendering.replay.schema import TimelineView
from lab.rendering.timeline import lanes
from lab.rendering.timeline.layout import Page
from lab.rendering.timeline.scene import Text
from lab.rendering.timeline.svg import render_svg

_WIDTHS = 860, 620, 350


def build_timelines(run: AnalyzedRun) -> tuple[float, list[TimelineView]]:
    """Return the seconds that the axis spans, and the figure in each width."""
    seconds = lanes.compute_end_time(run) * 1.02
    run_lanes = [
        replace(lane, warning="")
        for lane in lanes.build_lanes(run, run.findings)
        if lane.title != "Event loop" or _shows_blocking(lane)
    ]
    description = f"Timeline. {formatting.format_headline(run)}."
    return seconds, [_build_view(Page(width, seconds), run_lanes, description) for width in _WIDTHS]


def _shows_blocking(lane: lanes.Lane) -> bool:
    """Otherwise the player's own panel says all that there is to say of the event loop."""
    styles = {span.style for row in lane.rows for span in row.spans}
    return not styles.isdisjoint({"blocking", "timer_overdue"})


def _build_view(page: Page, run_lanes: list[lanes.Lane], description: str) -> TimelineView:
    scene = page.scene
    bands: list[tuple[float, float]] = []
    page.y = -6
    for lane in run_lanes:
        item_count = len(scene.items)
        page.add_lane(lane)
        title = takewhile(
            lambda item: isinstance(item, Text) and item.bold, scene.items[item_count:]
        )
        top = max((item.y for item in title if isinstance(item, Text)), default=0)
        bands.append((round(top + 5), round(page.y + 8)))
    page.add_axis()
    page.add_legend()
    scene.height, scene.description = round(page.y + 4), description
    return {
        "svg": render_svg(scene),
        "width": scene.width,
        "left": page.left,
        "right": page.right,
        "height": scene.height,
        "bands": bands,
    }
