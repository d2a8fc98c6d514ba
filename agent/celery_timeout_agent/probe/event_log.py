"""The file that every process of one run appends its events to."""

import json
import os
from time import monotonic

from ..protocol import LogEvent
from . import unpatched

_encode = json.JSONEncoder(separators=(",", ":"), default=str).encode


class EventLog:
    """One JSON line for each event. A single append never yields, and survives SIGKILL."""

    def open(self, path: str, epoch: float) -> None:
        self.descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        self.path, self.epoch = path, epoch

    def get_time(self) -> float:
        """Return the seconds since `epoch`."""
        return round(monotonic() - self.epoch, 5)

    def emit(self, event: LogEvent) -> None:
        line = _encode({"t": self.get_time(), **event})
        unpatched.write(self.descriptor, f"{line}\n".encode())


# The event log of this worker process.
event_log = EventLog()
