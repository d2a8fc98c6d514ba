"""Run the latest of several requests, one at a time, in a background thread."""

import threading
from collections.abc import Callable
from typing import Protocol

from lab.errors import LabError
from lab.notebook.live_timeline import LiveTimeline, current_timeline
from lab.report import Report
from lab.runner import batch
from lab.runner.config import RunConfig
from lab.runner.controller import RunController


class RunView(Protocol):
    def show_frame(self, html: str) -> None: ...

    def show_report(self, report: Report) -> None: ...

    def show_error(self, message: str) -> None: ...


class RunScheduler:
    """A request cancels the run in progress and replaces any request that is still waiting."""

    def __init__(self, view: RunView) -> None:
        self._view = view
        self._lock = threading.RLock()
        # A new list for each request, so that a repeated one differs from a canceled one.
        self._request: list[RunConfig] = []
        self._cancel_run: Callable[[], None] = lambda: None
        self._thread: threading.Thread | None = None

    def request_run(self, config: RunConfig) -> None:
        """Run `config`, unless it is what is already running or waiting."""
        with self._lock:
            if self._request == [config]:
                return
            self.cancel_runs()
            self._request = [config]
            if self._thread is None:
                self._thread = threading.Thread(
                    target=self._run_requests, name="lab-interact", daemon=True
                )
                self._thread.start()

    def cancel_runs(self) -> None:
        """Drop the current request. The view gets no result for it."""
        with self._lock:
            self._request = []
            self._cancel_run()

    def _run_requests(self) -> None:
        current_timeline.set(LiveTimeline(self._view.show_frame))
        while True:
            with self._lock:
                if not (request := self._request):
                    self._thread, self._cancel_run = None, lambda: None
                    return
            self._run_request(request)

    def _run_request(self, request: list[RunConfig]) -> None:
        def register_controller(controller: RunController) -> None:
            with self._lock:
                self._cancel_run = controller.cancel
                if self._request is not request:
                    controller.cancel()

        try:
            report = Report(batch.run_batch(request, on_start=register_controller))
            self._finish_request(request, lambda: self._view.show_report(report))
        except Exception as error:  # A traceback from this thread would reach no cell.
            message = str(error) if isinstance(error, LabError) else repr(error)
            self._finish_request(request, lambda: self._view.show_error(message))

    def _finish_request(self, request: list[RunConfig], show_result: Callable[[], None]) -> None:
        with self._lock:
            if self._request is request:
                show_result()
                self._request = []
