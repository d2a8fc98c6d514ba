"""The configuration of a run. It is validated before any process starts."""

import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

from lab.errors import LabError, make_unknown_name_error
from lab.model import GREEN_POOLS
from lab.runner.targets import Target
from lab.runner.validation import check_json, check_number

POOLS = ("gevent", "prefork", "threads", "solo", "eventlet")
DEFAULT_LATENCY_MS = 2.0
DEFAULT_MAX_SECONDS = 30.0


@dataclass(frozen=True)
class Worker:
    """A worker to start, where a pool's name is not enough.

    Attributes:
        pool: gevent, prefork, threads, solo or eventlet.
        concurrency: Celery's `-c`. By default 2 on prefork, 1 on solo and 8 on the others.
        queues: The queues to consume. By default the one named like the worker; the first
            worker also takes Celery's default queue.
        options: More arguments for `celery worker`, such as `["--max-tasks-per-child=1"]`.
            Heartbeats are off unless these set `--heartbeat-interval`.
        guard: Install the guard, which acts on the gevent pool only.
        patch: If false, choose the pool by the `worker_pool` setting and not by `-P`, so that
            Celery does not monkey-patch.
    """

    pool: str = "gevent"
    _: KW_ONLY
    concurrency: int | None = None
    queues: Sequence[str] | None = None
    options: Sequence[str] = ()
    guard: bool = False
    patch: bool = True

    def __post_init__(self) -> None:
        if self.pool not in POOLS:
            raise make_unknown_name_error("pool", self.pool, POOLS)
        if self.concurrency is not None:
            check_number("concurrency", self.concurrency, 64 if self.pool == "prefork" else 5000)
        for name in "queues", "options":
            if isinstance(getattr(self, name), str):
                raise LabError(f"{name} must be a list, such as [{getattr(self, name)!r}].")

    @property
    def patched_pool(self) -> str | None:
        """The pool for which Celery monkey-patches this worker, if any."""
        return self.pool if self.patch and self.pool in GREEN_POOLS else None


def resolve_worker(name: str, worker: Worker | str, *, is_first: bool) -> Worker:
    """Return `worker` as a `Worker`, with the default queues for `name` filled in."""
    worker = worker if isinstance(worker, Worker) else Worker(worker)
    default_queues = [name, "celery"] if is_first else [name]
    return worker if worker.queues else replace(worker, queues=default_queues)


@dataclass(frozen=True)
class TaskCall:
    """The arguments and limits with which `lab.run` sends its target."""

    args: Sequence[Any] = ()
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    time_limit: float | None = None
    soft_time_limit: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.args, list | tuple):
            raise LabError(f'args must be a list, such as [1, "two"], not {self.args!r}.')
        if not isinstance(self.kwargs, dict):
            raise LabError(f'kwargs must be an object, such as {{"n": 1}}, not {self.kwargs!r}.')
        check_json("args and kwargs", [self.args, self.kwargs])
        for name, limit in self.limits.items():
            check_number(name, limit, 10**6)
        soft, hard = self.soft_time_limit, self.time_limit
        if soft and hard and soft > hard:
            raise LabError(
                f"The soft limit ({soft:g} s) must not exceed the hard one ({hard:g} s)."
            )

    @property
    def limits(self) -> dict[str, float]:
        """The limits that are set, as options of `send_task`."""
        limits = {"time_limit": self.time_limit, "soft_time_limit": self.soft_time_limit}
        return {name: limit for name, limit in limits.items() if limit is not None}


@dataclass(frozen=True, kw_only=True)
class RunConfig:
    target: Target
    workers: Mapping[str, Worker]
    call: TaskCall = field(default_factory=TaskCall)
    celery_config: Mapping[str, Any] = field(default_factory=dict)
    backend_latency_ms: float = DEFAULT_LATENCY_MS
    max_seconds: float = DEFAULT_MAX_SECONDS
    # The user's interpreter for the workers, if they named one.
    python: str | None = None

    def __post_init__(self) -> None:
        check_number("The backend latency, in ms,", self.backend_latency_ms, 1000, allow_zero=True)
        check_number("max_seconds", self.max_seconds, 3600)
        check_json("config", self.celery_config)
        find_interpreter(self.python)


def find_interpreter(python: str | None) -> str:
    """Return the absolute path of `python`; by default, of the lab's own interpreter."""
    if python is None:
        return sys.executable
    path = shutil.which(os.path.expanduser(python))
    if path is None:
        raise LabError(
            f"Found no Python interpreter at '{python}'. Give its path, such as .venv/bin/python."
        )
    # Symlinks are not resolved: a virtual environment's interpreter must run under its own path.
    return os.path.abspath(path)
