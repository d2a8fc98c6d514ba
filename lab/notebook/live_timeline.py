"""Draw the runs that are in progress, from a background thread with a bounded share of a CPU."""

import contextvars
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from IPython.display import display

from lab.rendering import frontend
from lab.rendering.timeline.live import LiveRun, build_live_scene
from lab.rendering.timeline.scene import COLORS
from lab.rendering.timeline.svg import render_svg
from lab.runner.batch import MAX_CONCURRENT_RUNS
lazy from lab.runner.controller import RunController

FRAME_INTERVAL_SECONDS = 0.25
# The share of one CPU that drawing may use. The clock still advances between drawings.
MAX_CPU_SHARE = 0.04
# Between batches of this many events, the thread checks whether the run has ended.
_EVENT_BATCH_SIZE = 2000
# A killed kernel cannot remove its last frame, so a frame that is not replaced hides itself.
_STYLE = (
    "<style>@keyframes lab-expire{to{visibility:hidden;height:0}}"
    ".lab-live{overflow:hidden;animation:lab-expire 1ms 5s forwards}"
    ".lab-live p{margin:0 0 4px;font-variant-numeric:tabular-nums}"
    ".lab-live svg{max-width:100%;height:auto}"
    # Inline SVG would follow the system's color scheme. These rules follow JupyterLab's theme.
    + "".join(
        f".lab-live .lab-f-{name}{{fill:light-dark({light},{dark})}}"
        f".lab-live .lab-s-{name}{{stroke:light-dark({light},{dark})}}"
        for name, light, dark in COLORS.values()
    )
    + "</style>"
)

# Receives each frame as HTML, and an empty string after the last.
FrameSink = Callable[[str], None]
# Set this to draw the current thread's runs somewhere other than in the running cell.
current_timeline: contextvars.ContextVar[LiveTimeline | None] = contextvars.ContextVar(
    "current_timeline", default=None
)
_timelines_by_request: dict[str, LiveTimeline] = {}


@dataclass
class _Panel:
    live_run: LiveRun
    get_time: Callable[[], float]
    closed_at: float | None = None

    @property
    def now(self) -> float:
        return self.get_time() if self.closed_at is None else self.closed_at


class FrameRenderer:
    """Renders frames. After drawing for `t` CPU seconds, it reuses that for `t / MAX_CPU_SHARE`."""

    def __init__(
        self,
        get_time: Callable[[], float] = time.monotonic,
        get_cpu_time: Callable[[], float] = time.thread_time,
    ) -> None:
        self._get_time, self._get_cpu_time = get_time, get_cpu_time
        self._svg, self._next_drawing_at = "", 0.0

    def render_frame(
        self, runs: list[tuple[LiveRun, float]], is_stopped: Callable[[], bool] = bool
    ) -> str:
        """Return the clock and the timeline as HTML. Each run is paired with its current time."""
        if (started_at := self._get_time()) >= self._next_drawing_at:
            cpu_time = self._get_cpu_time()
            for live_run, _ in runs:
                while live_run.apply_new_events(_EVENT_BATCH_SIZE):
                    if is_stopped():
                        return ""
            scene = build_live_scene(runs)
            self._svg = render_svg(scene) if scene else ""
            self._next_drawing_at = started_at + (self._get_cpu_time() - cpu_time) / MAX_CPU_SHARE
        if self._svg:
            elapsed = max(live_run.get_elapsed_seconds(now) for live_run, now in runs)
            status = f"Running: <strong>{elapsed:.1f} s</strong>"
        elif all(run.run.workers and all(item.pid for item in run.run.workers) for run, _ in runs):
            status = "Waiting for the first task…"
        else:
            status = "Starting workers…"
        return f'<div class="lab-live">{_STYLE}<p role="timer">{status}</p>{self._svg}</div>'


class LiveTimeline:
    """Sends frames to `sink` from when a first run is followed until the last has ended."""

    def __init__(self, sink: FrameSink) -> None:
        self._sink = sink
        self._panels: list[_Panel] = []
        self._stopped = threading.Event()
        # Held while a frame is sent, so that none can follow the empty one.
        self._lock = threading.Lock()

    @property
    def is_idle(self) -> bool:
        return not self._panels

    @contextmanager
    def follow_run(self, controller: RunController) -> Iterator[None]:
        recorder = controller.recorder
        live_run = LiveRun(controller.run.record, recorder.applied_events)
        panel = _Panel(live_run, recorder.event_log.get_time)
        try:
            with self._lock:
                self._panels.append(panel)
                if len(self._panels) == 1:
                    self._start_thread()
            yield
        finally:
            panel.closed_at = panel.now
            with self._lock:
                if all(item.closed_at is not None for item in self._panels):
                    self._panels = []
                    self._stopped.set()
                    self._sink("")

    def _start_thread(self) -> None:
        self._stopped = threading.Event()
        threading.Thread(
            target=self._send_frames,
            args=[self._panels, self._stopped],
            name="lab-live-timeline",
            daemon=True,
            context=contextvars.copy_context(),  # It holds the request that output belongs to.
        ).start()

    def _send_frames(self, panels: list[_Panel], stopped: threading.Event) -> None:
        renderer = FrameRenderer()
        while not stopped.wait(FRAME_INTERVAL_SECONDS):
            runs = [(panel.live_run, panel.now) for panel in panels[-MAX_CONCURRENT_RUNS:]]
            frame = renderer.render_frame(runs, stopped.is_set)
            with self._lock:
                if not stopped.is_set():
                    self._sink(frame)


class _CellOutput:
    """A `FrameSink` that updates one output of the running cell, and then empties it."""

    def __init__(self) -> None:
        self._display_id, self._is_displayed = uuid.uuid4().hex, False

    def __call__(self, html: str) -> None:
        if html or self._is_displayed:
            data = {"text/html": html} if html else {"text/plain": ""}
            display(data, raw=True, display_id=self._display_id, update=self._is_displayed)
            self._is_displayed = True


@contextmanager
def draw_run(controller: RunController) -> Iterator[None]:
    """Draw the run for the duration of the block, with any others that the same cell has open."""
    if timeline := current_timeline.get():
        with timeline.follow_run(controller):
            yield
    elif frontend.is_interactive():
        request_id = frontend.get_request_id()
        timeline = _timelines_by_request.setdefault(request_id, LiveTimeline(_CellOutput()))
        try:
            with timeline.follow_run(controller):
                yield
        finally:
            if timeline.is_idle:
                _timelines_by_request.pop(request_id, None)
    else:
        yield
