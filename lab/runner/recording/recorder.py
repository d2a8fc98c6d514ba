"""Read a run's event log as it grows, and build the record when the run ends."""

import json
import os
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

from celery_timeout_agent.probe.event_log import EventLog
from celery_timeout_agent.protocol import Event, LogEvent
from lab import files
from lab.errors import LabError, WorkerError
from lab.model import Run, RunBuilder, RunRecord
from lab.runner.completion import CompletionDetector
from lab.runner.config import RunConfig
from lab.runner.recording.source_index import SourceIndex

MAX_EVENT_LOG_BYTES = 64 * 2**20
MAX_OUTPUT_BYTES = 32 * 2**20
MAX_SAVED_OUTPUT_BYTES = 2**18
MAX_RESULT_BYTES = 2**16


@contextmanager
def _translate_file_errors(action: str, path: Path | str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = f"Cannot {action} {path}: {error.strerror}. TMPDIR sets the lab's directory."
        raise LabError(message) from None


class _ClientEventLog(EventLog):
    def emit(self, event: LogEvent) -> None:
        with _translate_file_errors("write", self.path):
            super().emit(event)


class Recorder:
    """Creates `directory` and the event log in it. `builder.run` is the run so far."""

    def __init__(self, directory: Path, config: RunConfig, server_description: str) -> None:
        self._directory, self._path = directory, directory / "events.jsonl"
        self.event_log = _ClientEventLog()
        with _translate_file_errors("create", self._path):
            directory.mkdir()
            self.event_log.open(str(self._path), time.monotonic())
            self._file = self._path.open("rb")
        self._record: RunRecord = {
            "target": config.target.label,
            "server": server_description,
            "backend_latency_ms": config.backend_latency_ms,
            "cut_off": None,
            "events": [],
            "sources": {},
            "logs": {},
        }
        self.builder = RunBuilder(Run(self._record))
        self.completion = CompletionDetector(self.builder.run)
        self._source_index = SourceIndex(config.target.program)
        self._events: list[LogEvent] = []
        # The events that `builder` has applied.
        self.applied_events: list[Event] = []
        self._partial_line = b""

    def read_events(self) -> None:
        """Apply the events that were written since the last call, up to the size limit."""
        remaining_bytes = max(0, MAX_EVENT_LOG_BYTES - self._file.tell())
        data = self._partial_line + self._file.read(remaining_bytes)
        *lines, self._partial_line = data.split(b"\n")
        for line in lines:
            try:
                self._apply_event(json.loads(line))
            except (ValueError, LookupError) as error:
                free_mb = shutil.disk_usage(self._directory).free >> 20
                raise LabError(
                    f"Cannot apply event {len(self._events) + 1} of {self._path}: {error!r}. "
                    f"Its file system has {free_mb:,} MB free."
                ) from None

    def check_size_limits(self, log_paths: Mapping[str, Path]) -> None:
        if self._file.tell() >= MAX_EVENT_LOG_BYTES:
            raise WorkerError(
                f"The run passed the limit of {MAX_EVENT_LOG_BYTES >> 20} MB of events, so the lab "
                "stopped it. Send fewer tasks, or mark fewer effects."
            )
        for name, path in log_paths.items():
            with _translate_file_errors("read", path):
                size = path.stat().st_size
            if size > MAX_OUTPUT_BYTES:
                raise WorkerError(
                    f"Worker '{name}' passed the limit of {MAX_OUTPUT_BYTES >> 20} MB of output, "
                    "so the lab stopped it. Print or log less in the task."
                )

    def finish_record(
        self,
        results: Mapping[str, bytes],
        log_paths: Mapping[str, Path],
        ended_at: float,
        cut_off: str | None,
    ) -> RunRecord:
        """Return the record. `results` holds the backend's payloads by task id."""
        self._apply_results(results, ended_at)
        self._apply_event({"kind": "end", "t": ended_at})
        return {
            **self._record,
            "cut_off": cut_off,
            "events": list(map(self._source_index.resolve_event, self._events)),
            "sources": self._source_index.quoted_lines,
            "excerpts": self._source_index.build_excerpts(),
            "logs": {name: self._read_output(path) for name, path in log_paths.items()},
        }

    def close(self) -> None:
        self._file.close()
        os.close(self.event_log.descriptor)

    def _apply_event(self, event: LogEvent) -> None:
        if event["kind"] != "unresolved-catch":
            self.builder.apply_event(event)
            self.applied_events.append(event)
        self.completion.record_activity(event["kind"], event["t"])
        self._events.append(event)

    def _apply_results(self, results: Mapping[str, bytes], at: float) -> None:
        """Add each task's result, and confirm the writes that were stored but never confirmed."""
        states = {}
        for task_id, payload in results.items():
            with suppress(ValueError):  # Only JSON is read: a pickle would run the user's code.
                meta = json.loads(payload)
                states[task_id] = meta["status"]
                if meta["status"] == "SUCCESS" and len(payload) <= MAX_RESULT_BYTES:
                    value = meta["result"]
                    self._apply_event({"kind": "result", "t": at, "id": task_id, "value": value})
        for write_id, (task, write) in list(self.builder.unconfirmed_writes.items()):
            if task.id in states:
                is_stored = states[task.id] == write.state
            else:
                is_stored = write.state.encode() in results.get(task.id, b"")
            if is_stored and task.state != write.state:
                self._apply_event({"kind": "written", "t": at, "write": write_id})

    def _read_output(self, log_path: Path) -> str:
        output = files.read_tail(log_path, MAX_SAVED_OUTPUT_BYTES)
        return output.replace(quote(str(self._directory.parent)), "/lab")
