"""The timeline of runs that are still in progress."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from celery_timeout_agent.protocol import Event
from lab.model import Run, RunBuilder, RunRecord
from lab.rendering import formatting
from lab.rendering.timeline import lanes
from lab.rendering.timeline.figure import WIDE
from lab.rendering.timeline.layout import MARGIN, Page
from lab.rendering.timeline.scene import Scene

# The axis grows in steps, so that what is drawn stays in place between them.
_AXIS_SECONDS = (2, 5, 10, 20, 35, 60, 120, 300, 600, 1800, 3700)


class LiveRun:
    """Follows `events` as the list grows, in a `Run` of its own that no other thread reads."""

    def __init__(self, record: RunRecord, events: Sequence[Event]) -> None:
        self.run = Run(record)
        self._builder = RunBuilder(self.run)
        self._events, self._applied_count = events, 0

    def apply_new_events(self, max_count: int) -> bool:
        """Apply up to `max_count` events, and return whether more are waiting."""
        for event in self._events[self._applied_count : self._applied_count + max_count]:
            if event["kind"] == "sent" and not self.run.tasks:
                self._restart_at(event["t"])
            self._builder.apply_event(event)
            self._applied_count += 1
        return self._applied_count < len(self._events)

    def _restart_at(self, origin: float) -> None:
        """Count times from `origin`, the first message, as the finished timeline does."""
        self.run = Run(self.run.record)
        self._builder = RunBuilder(self.run, origin)
        for event in self._events[: self._applied_count]:
            self._builder.apply_event(event)

    def get_elapsed_seconds(self, now: float) -> float:
        """Return the time since the first message. `now` is on the event log's clock."""
        return max(0, now - self._builder.origin) if self.run.tasks else 0

    def build_lanes(self, now: float) -> list[lanes.Lane]:
        """Return the lanes up to `now`, which is on the event log's clock."""
        self.run.ended_at = self.get_elapsed_seconds(now)
        with self._close_running_attempts():
            result = lanes.build_lanes(self.run, [])
        for row in itertools.chain.from_iterable(lane.rows for lane in result):
            row.marks = [mark for mark in row.marks if mark.label != lanes.CUT_OFF_LABEL]
            row.spans = [
                span._replace(
                    ended_at=min(span.ended_at, self.run.ended_at),
                    label=None if span.label == lanes.UNSTARTED_LABEL else span.label,
                )
                for span in row.spans
            ]
        return result

    @contextmanager
    def _close_running_attempts(self) -> Iterator[None]:
        """Treat the run as cut off at `ended_at` for the duration of the block."""
        attempts = self.run.attempts
        slice_counts = [len(attempt.time_slices) for attempt in attempts]
        self._builder.finish_run()
        yield
        for attempt, slice_count in zip(attempts, slice_counts, strict=True):
            attempt.cut_at = None
            del attempt.time_slices[slice_count:]


def build_live_scene(runs: Sequence[tuple[LiveRun, float]]) -> Scene | None:
    """Draw each run up to the time that is paired with it. Return None before the first task."""
    panels = [(live.run, live.build_lanes(now)) for live, now in runs if live.run.tasks]
    if not panels:
        return None
    elapsed = max(run.ended_at for run, _ in panels)
    page = Page(WIDE, next((item for item in _AXIS_SECONDS if item > elapsed), elapsed))
    has_several_targets = len({run.target for run, _ in panels}) > 1
    for index, (run, run_lanes) in enumerate(panels):
        if index:
            page.add_separator()
        target = f"{run.target} on " if has_several_targets else ""
        page.add_paragraph(f"{target}{formatting.format_pools(run)}", "muted", 12, bold=True)
        for lane in run_lanes:
            page.add_lane(lane)
        page.add_axis()
    page.add_legend()
    page.scene.height, page.scene.description = page.y + MARGIN, "Timeline of the run so far."
    return page.scene
