"""Live workers, to be driven with Celery's own API."""

import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

lazy from celery import _state

from lab.errors import LabError
from lab.report import Outcome, Report
from lab.runner.config import RunConfig, Worker, resolve_worker
from lab.runner.controller import RunController, RunTimeoutError
from lab.runner.runtime import get_runtime
from lab.runner.targets import find_registered_name
lazy from lab.rendering.replay import Replay
lazy from lab.rendering.timeline import Timeline

# A worker subscribes to remote control just after it is ready. An unpatched one never does.
_SUBSCRIBE_TIMEOUT_SECONDS = 1.0


class WorkerSession:
    """What `lab.workers` returns. The workers run for the length of the `with` block.

    Leaving the block waits until nothing is running or due. After that `report` is set, and a
    notebook displays the object as a summary and the replay.
    """

    def __init__(self, config: RunConfig) -> None:
        self._controller = RunController(config)
        self._report: Report | None = None

    def __enter__(self) -> Self:
        task_lookups = get_runtime().task_lookups
        with ExitStack() as stack:
            stack.enter_context(self._controller)
            self._wait_until_ready()
            stack.callback(_state._set_current_app, _state._tls.current_app)
            self.app.set_current()
            task_lookups.append(self.task)
            stack.callback(task_lookups.remove, self.task)
            self._exit_stack = stack.pop_all()
        return self

    def __exit__(self, error_type: type[BaseException] | None, *details: Any) -> bool:
        if error_type is not None and not issubclass(error_type, RunTimeoutError):
            self._exit_stack.__exit__(error_type, *details)
            return False
        with self._exit_stack, suppress(RunTimeoutError):
            self.wait()
        assert self._controller.record is not None
        self._report = Report([Outcome(self._controller.record)])
        get_runtime().publish_report(self._report)
        return True

    def _wait_until_ready(self) -> None:
        self._controller.wait_until_ready()
        workers = self._controller.run.workers
        self._controller.wait_until(
            lambda: all(worker.listening for worker in workers), _SUBSCRIBE_TIMEOUT_SECONDS
        )

    @property
    def app(self) -> Any:
        """The Celery app that reaches these workers."""
        return self._controller.app

    @property
    def control(self) -> Any:
        """Celery's `app.control`. Each worker answers as `NAME@lab`."""
        return self.app.control

    def task(self, name: str) -> Any:
        """Return a task to call `delay`, `apply_async` or `s` on."""
        return self.app.tasks[find_registered_name(name, self._controller.run.workers[0])]

    def wait(self, seconds: float | None = None) -> None:
        """Wait for `seconds`; by default, until nothing is running or due."""
        if seconds is None:
            self._controller.wait_until(self._controller.is_complete)
        else:
            deadline = time.monotonic() + seconds
            self._controller.wait_until(lambda: time.monotonic() >= deadline)

    def wait_until_started(self, result: Any, times: int = 1) -> None:
        """Wait until the body of the task behind an `AsyncResult` has started `times` times."""
        tasks = self._controller.recorder.builder.tasks_by_id
        self._controller.wait_until(
            lambda: result.id in tasks and len(tasks[result.id].starts) >= times
        )

    def mark(self, label: str) -> None:
        """Put a label on the timeline at this instant."""
        self._controller.resources.event_log.emit({"kind": "mark", "label": str(label)})

    def scratch(self, name: str) -> Path:
        """Return the path that `lab.scratch(name)` gives inside these workers."""
        return self._controller.resources.scratch_directory / name

    def pid(self, worker: str) -> int:
        """Return the id of a worker's main process."""
        return self._controller.workers.get_worker(worker).pid

    def signal(self, worker: str, signum: int) -> None:
        """Send a signal to a worker's main process. Its exit is then recorded, not an error."""
        self._controller.workers.signal_worker(worker, signum)

    def wait_for_exit(self, worker: str) -> int:
        """Wait until a worker has exited, and return its exit status."""
        record = self._controller.workers.get_worker(worker)
        self._controller.wait_until(lambda: record.exited_at is not None)
        return record.exit_code or 0

    def start(self, name: str, worker: Worker | str | None = None) -> None:
        """Start another worker, or with only a name, restart one that has exited."""
        configured_workers = self._controller.config.workers
        records = self._controller.run.workers
        if any(record.name == name and record.exited_at is None for record in records):
            raise LabError(f"Worker '{name}' is still running.")
        if worker is not None:
            worker = resolve_worker(name, worker, is_first=False)
        elif name in configured_workers:
            worker = configured_workers[name]
        else:
            raise LabError(f"Give the new worker a pool, as in start({name!r}, 'prefork').")
        self._controller.workers.launch_worker(name, worker)
        self._wait_until_ready()

    @property
    def report(self) -> Report:
        """The recorded run, once the block has ended."""
        if self._report is None:
            raise LabError("The run is recorded when its `with` block ends. Ask for it after that.")
        return self._report

    def timeline(self, title: str | None = None) -> Timeline:
        """Return the figure of the run."""
        return self.report.timeline(title)

    def replay(self, title: str | None = None) -> Replay:
        """Return the replay of the run."""
        return self.report.replay(title)

    def _ipython_display_(self) -> None:
        self.report._ipython_display_()
