"""Live workers for a measurement."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import lab
from lab.session import WorkerSession

TASKS_FILE = Path(__file__).with_name("tasks.py")
# Several workers compete for the cores here. A worker that is descheduled for longer than the
# backend's latency finds the reply waiting, does not yield, and misses its overdue timer.
BACKEND_LATENCY_MS = 25
# The order of the tables' rows and columns.
POOLS = ("prefork", "gevent", "eventlet", "threads", "solo")
# Prefork can take seconds to replace a killed child, so there is an idle child for every task.
_PREFORK_CONCURRENCY = 6


def create_session(
    *names: str, file: Path = TASKS_FILE, config: Mapping[str, Any] | None = None
) -> WorkerSession:
    """Return `lab.workers` with a worker and a queue for each name: a pool, or `guard`."""
    workers: dict[str, Any] = {name: _configure_worker(name) for name in names}
    return lab.workers(
        file, config=config, backend_latency=BACKEND_LATENCY_MS, max_seconds=180, **workers
    )


def _configure_worker(name: str) -> lab.Worker:
    if name == "guard":
        return lab.Worker("gevent", guard=True)
    return lab.Worker(name, concurrency=_PREFORK_CONCURRENCY if name == "prefork" else None)
