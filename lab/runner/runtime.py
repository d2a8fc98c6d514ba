"""The state that the runs of one process share: warm servers, open sessions and listeners."""

import atexit
import functools
import os
import sys
import threading
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Any

import celery_timeout_agent
from lab.runner.processes.supervisor_client import SupervisedService, SupervisorClient
from lab.runner.services.redis_server import URL_VARIABLE, RedisServer
lazy from lab.report import Report
lazy from lab.runner.controller import RunController
lazy from lab.runner.targets import TargetProvider

_FORK_SERVER_SCRIPT = os.path.join(celery_timeout_agent.__path__[0], "probe", "fork_server.py")


class Runtime:
    """Starts each server on first use, and again if it has died."""

    def __init__(self) -> None:
        # For each open `lab.workers` block, outermost first: its function from name to task.
        self.task_lookups: list[Callable[[str], Any]] = []
        self.report_listeners: list[Callable[[Report], None]] = []
        # Each returns a context that is entered when a run starts, and left when it has ended.
        self.run_observers: list[Callable[[RunController], AbstractContextManager[None]]] = []
        # What `lab.workers()` loads when it is given no source.
        self.default_provider: TargetProvider | None = None
        self._lock = threading.RLock()
        self._supervisor: SupervisorClient | None = None
        self._fork_servers: dict[tuple[str, str | None], SupervisedService] = {}
        self._redis_servers: dict[str | None, RedisServer] = {}

    @property
    def pages_url(self) -> str | None:
        """The base URL of the HTTP server, if the supervisor has been started."""
        return self._supervisor.pages_url if self._supervisor else None

    def get_supervisor(self) -> SupervisorClient:
        with self._lock:
            if self._supervisor is None or not self._supervisor.is_alive:
                self.close()
                self._supervisor = SupervisorClient()
            return self._supervisor

    def get_fork_server(self, interpreter: str, patched_pool: str | None) -> SupervisedService:
        with self._lock:
            supervisor, key = self.get_supervisor(), (interpreter, patched_pool)
            if key not in self._fork_servers or not self._fork_servers[key].is_alive:
                path = supervisor.allocate_path(".sock")
                argv = [interpreter, _FORK_SERVER_SCRIPT, str(path), *filter(None, [patched_pool])]
                self._fork_servers[key] = supervisor.start_service("The worker", path, argv)
            return self._fork_servers[key]

    def get_redis_server(self, *, private: bool = False) -> RedisServer:
        """Return the server that `LAB_REDIS_URL` names, unless it is unset or `private` is true."""
        url = None if private else os.environ.get(URL_VARIABLE) or None
        with self._lock:
            supervisor = self.get_supervisor()
            if url not in self._redis_servers or self._redis_servers[url].needs_restart:
                self._redis_servers[url] = RedisServer(supervisor, url)
            return self._redis_servers[url]

    def start_fork_servers(self, interpreter: str, patched_pools: Iterable[str | None]) -> None:
        """Start them without waiting. Patched ones are slower to start, so they go first."""
        for patched_pool in sorted(set(patched_pools), key=lambda pool: pool is None):
            self.get_fork_server(interpreter, patched_pool)

    def warm_up(self) -> None:
        """Start what a run on gevent or prefork needs, without waiting for it."""
        self.start_fork_servers(sys.executable, ["gevent", None])
        self.get_redis_server()

    def publish_report(self, report: Report) -> None:
        for listener in self.report_listeners:
            listener(report)

    def close(self) -> None:
        """Stop every process that the lab started, and remove its temporary directory."""
        with self._lock:
            if self._supervisor is not None:
                self._supervisor.close()
            self._supervisor = None
            self._fork_servers.clear()
            self._redis_servers.clear()


@functools.cache
def get_runtime() -> Runtime:
    """Return the runtime of this process."""
    runtime = Runtime()
    atexit.register(runtime.close)
    return runtime
