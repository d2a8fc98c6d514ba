"""How a notebook displays runs: the player, in one bundle with the static timeline."""

lazy from IPython.display import display

from lab.rendering import frontend
from lab.rendering.replay import MIME_TYPE, Replay
from lab.rendering.timeline import Timeline
lazy from lab.report.replay_widget import ReplayWidget


class NotebookReplay(Replay):
    """A notebook displays it as the player."""

    def _ipython_display_(self) -> None:
        _display_timeline(Timeline(self._runs, self._title), self)


class NotebookTimeline(Timeline):
    """A notebook displays one run as the player, and several as a figure with a shared axis."""

    def _ipython_display_(self) -> None:
        _display_timeline(self, Replay(self._runs, self._title) if len(self._runs) == 1 else None)


def _display_timeline(timeline: Timeline, replay: Replay | None) -> None:
    data, metadata = timeline._repr_mimebundle_()
    data["text/plain"] = timeline.description
    if replay is not None:
        data[MIME_TYPE] = replay.to_json()
    if frontend.is_interactive():
        html = frontend.render_image_html(data["image/svg+xml"], timeline.description)
        if replay is not None:
            frontend.display_widget(ReplayWidget(replay=data[MIME_TYPE]), data, metadata, html)
            return
        data["text/html"] = html
    display(data, metadata=metadata, raw=True)
