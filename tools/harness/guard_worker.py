"""A plain `celery worker` that installs the guard and imports nothing from the lab."""

import json
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, Self

from celery import states

import celery_timeout_agent
from lab.polling import wait_until
from tools.harness.baseline_worker import LEAN_OPTIONS, BaselineWorker

TEMPLATE_DIRECTORY = Path(__file__).with_name("guard_project")
AGENT_DIRECTORY = Path(celery_timeout_agent.__file__).parent
WAIT_TIMEOUT_SECONDS = 60


class TaskEvent(NamedTuple):
    """A call of `record_event` in the worker, with its monotonic time and process CPU time."""

    task_id: str
    label: str
    at: float
    cpu_time: float


class GuardWorker(BaselineWorker):
    """Runs a copy of `tasks_file` in `project_directory`, beside app.py and the agent package.

    `flags` are passed to `celery worker`. `settings` become `SETTINGS` in app.py, which reads
    `guarded`, `guard_options` and `celery_config`.
    """

    def __init__(
        self,
        tasks_file: Path,
        project_directory: Path,
        *flags: str,
        concurrency: int = 1,
        pool: str = "gevent",
        python: Path | str | None = None,
        latency_ms: float = 2,
        **settings: Any,
    ) -> None:
        for source in TEMPLATE_DIRECTORY / "app.py", tasks_file:
            shutil.copy(source, project_directory)
        (project_directory / AGENT_DIRECTORY.name).symlink_to(AGENT_DIRECTORY)
        (project_directory / "settings.json").write_text(json.dumps(settings))
        self._events_file = project_directory / "events.jsonl"
        self._events_file.touch()
        super().__init__(
            project_directory / tasks_file.name,
            pool,
            concurrency=concurrency,
            options=(*LEAN_OPTIONS, "--loglevel=WARNING", *flags),
            latency_ms=latency_ms,
            python=python,
        )

    def __exit__(self, *details: object) -> None:
        # The garbage collector could finalize a socket before its connection, which warns.
        self.app.backend.client.connection_pool.disconnect()
        super().__exit__(*details)

    def send_task(self, name: str, *args: Any, **options: Any) -> SentTask:
        sent_at = time.monotonic()
        return SentTask(self, self.app.send_task(name, args, **options).id, sent_at)

    def run_task(self, name: str, *args: Any, **options: Any) -> SentTask:
        return self.send_task(name, *args, **options).wait_for_result()

    def wait_for_control(self) -> Any:
        """Return `app.control` once the worker replies to it. It accepts tasks earlier."""
        self.wait_for(lambda: self.app.control.ping(timeout=1, limit=1), "a reply to ping")
        return self.app.control

    def wait_for[T](self, condition: Callable[[], T | None], description: str) -> T:
        """Return the first true value of `condition`. Raise on timeout or if the worker exits."""
        value: T | None = None

        def is_finished() -> bool:
            nonlocal value
            value = condition()
            return bool(value) or self.process.poll() is not None

        wait_until(is_finished, WAIT_TIMEOUT_SECONDS, interval=0.02)
        if value:
            return value
        raise RuntimeError(
            f"Did not get {description} (timeout: {WAIT_TIMEOUT_SECONDS} s, "
            f"worker exit status: {self.process.returncode}). End of the log:\n{self.log[-5000:]}"
        )

    def read_events(self, task_id: str) -> list[TaskEvent]:
        complete_lines = self._events_file.read_text().split("\n")[:-1]
        return [TaskEvent(**json.loads(line)) for line in complete_lines if task_id in line]


class SentTask:
    """One task message. `state`, `result` and `outcome` are set by `wait_for_result`."""

    state: str
    result: Any

    def __init__(self, worker: GuardWorker, task_id: str, sent_at: float) -> None:
        self.worker, self.id, self.sent_at = worker, task_id, sent_at

    @property
    def outcome(self) -> str:
        """The exception's class name if the task failed, or else its state."""
        return type(self.result).__name__ if self.state == states.FAILURE else self.state

    @property
    def labels(self) -> list[str]:
        """The labels of this task's events so far, in order."""
        return [event.label for event in self.worker.read_events(self.id)]

    @property
    def log(self) -> str:
        """The worker's log records that mention this task's id."""
        records = self.worker.log.split("\n[")
        return "\n".join(record for record in records if self.id in record)

    def wait_for_result(self) -> Self:
        def read_final_metadata() -> Any:
            metadata = self.worker.app.backend.get_task_meta(self.id, cache=False)
            return metadata if metadata["status"] in states.READY_STATES else None

        metadata = self.worker.wait_for(read_final_metadata, f"the result of task {self.id}")
        self.state, self.result = metadata["status"], metadata["result"]
        return self

    def wait_for_event(self, label: str) -> TaskEvent:
        def find_event() -> TaskEvent | None:
            events = self.worker.read_events(self.id)
            return next((event for event in events if event.label == label), None)

        return self.worker.wait_for(find_event, f"event {label!r} of task {self.id}")

    def measure_seconds_until(self, label: str) -> float:
        """Measure from the send, which precedes the start of the limit. For lower bounds."""
        return self.wait_for_event(label).at - self.sent_at

    def measure_cpu_seconds(self, start_label: str, end_label: str) -> float:
        """Measure the worker's CPU time between two events. For upper bounds."""
        return self.wait_for_event(end_label).cpu_time - self.wait_for_event(start_label).cpu_time
