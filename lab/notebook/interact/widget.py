"""The widgets of `lab.interact`. Import this lazily."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import anywidget
import ipywidgets
import traitlets

from lab.errors import LabError
from lab.notebook.interact.form import Form
from lab.notebook.interact.scheduler import RunScheduler
from lab.rendering import summary
from lab.report import Report
from lab.report.replay_widget import ReplayWidget


class _FormWidget(anywidget.AnyWidget):
    """Sends `{"action": "run" | "change" | "stop", "values": ...}`."""

    _esm = Path(__file__).with_name("form.js").read_text("utf-8")
    _css = Path(__file__).with_name("form.css").read_text("utf-8")
    fields = traitlets.List[Any]().tag(sync=True)
    values = traitlets.Dict().tag(sync=True)
    status = traitlets.Unicode().tag(sync=True)
    error = traitlets.Unicode().tag(sync=True)
    running = traitlets.Bool().tag(sync=True)


class ControlsWidget(ipywidgets.VBox):
    """The form, and below it the live timeline or the summary and the replay."""

    def __init__(self, form: Form, on_report: Callable[[Report], None]) -> None:
        self._form, self._on_report = form, on_report
        self._scheduler = RunScheduler(self)
        self._was_run = False
        self._form_widget = _FormWidget(
            fields=form.list_fields(), values=form.values, status="Press Run to start a worker."
        )
        self._form_widget.on_msg(self._handle_message)
        self._html = ipywidgets.HTML()
        self._html.add_class("jp-RenderedHTMLCommon").add_class("lab-controls-output")
        self._player: ReplayWidget | None = None
        super().__init__([self._form_widget, self._html])

    def _handle_message(self, _: Any, message: dict[str, Any], buffers: Any) -> None:
        self._form.values |= message["values"]
        self._form_widget.values = dict(self._form.values)
        if message["action"] == "stop":
            self._scheduler.cancel_runs()
            self._set_state("Stopped.")
            return
        self._was_run |= message["action"] == "run"
        try:
            self._form_widget.fields = self._form.list_fields()
            is_user_project = self._form.resolve_target().is_user_project
            if message["action"] == "change" and is_user_project:
                # Neither start its side effects nor interrupt them.
                self._form_widget.status = "Press Run to apply. The task's side effects are real."
                return
            config = self._form.build_config()
        except LabError as error:
            self._scheduler.cancel_runs()
            self.show_error(str(error))
            return
        if self._was_run:
            self._set_state("Running…", running=True)
            self._scheduler.request_run(config)
        else:
            self._set_state("Press Run to start a worker.")

    def _set_state(self, status: str, error: str = "", *, running: bool = False) -> None:
        """Also remove the last result, which is for other values."""
        self.children = [self._form_widget, self._html]
        if not self._form_widget.running:
            self._html.value = ""
        with self._form_widget.hold_sync():
            self._form_widget.status, self._form_widget.error = status, error
            self._form_widget.running = running

    def show_frame(self, html: str) -> None:
        self._html.value = html

    def show_report(self, report: Report) -> None:
        self._on_report(report)
        replay = report.replay().to_json()
        self._set_state("Finished.")
        self._html.value = summary.render_summary_html(report.outcomes)
        if self._player:
            self._player.close()
        self._player = ReplayWidget(replay=replay)
        self.children = [self._form_widget, self._html, self._player]

    def show_error(self, message: str) -> None:
        self._set_state("", message)

    def close(self) -> None:
        self._scheduler.cancel_runs()
        for widget in filter(None, [self._form_widget, self._html, self._player]):
            widget.close()
        super().close()
