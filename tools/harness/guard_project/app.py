"""The app of a `GuardWorker`. Its `SETTINGS` are the keyword arguments of the worker."""

import json
import os
import time
from pathlib import Path

from celery import Celery, current_task

from celery_timeout_agent import guard

PROJECT_DIRECTORY = Path(__file__).parent
SETTINGS = json.loads((PROJECT_DIRECTORY / "settings.json").read_text())
_EVENTS_DESCRIPTOR = os.open(PROJECT_DIRECTORY / "events.jsonl", os.O_WRONLY | os.O_APPEND)

app = Celery()
app.conf.update(SETTINGS.get("celery_config", {}))
if SETTINGS.get("guarded", True):
    guard.install(app, **SETTINGS.get("guard_options", {}))


def record_event(label: str, task_id: str | None = None) -> None:
    """Append an event for `task_id`, by default the current task, without yielding."""
    event = {
        "task_id": task_id or current_task.request.id,
        "label": label,
        "at": time.monotonic(),
        "cpu_time": time.process_time(),
    }
    os.write(_EVENTS_DESCRIPTOR, json.dumps(event).encode() + b"\n")


def busy_wait(seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        pass
