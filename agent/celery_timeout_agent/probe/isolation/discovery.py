"""Decide whether a Redis or AMQP server that is used during import is a broker or backend.

The app that names the server may not exist yet. So the first such connection waits, while another
process imports the tasks with all of them redirected, and reports what the apps name.
"""

import errno
import fcntl
import json
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ...protocol import LaunchRequest
from . import settings, subprocesses
from .addresses import Location
from .redirects import IsolationError, redirects

# Below the time that the lab waits for a worker to start.
_TIMEOUT_SECONDS = 40
_SCRIPT = """
import json, sys
request = json.load(sys.stdin)
sys.path[:] = request.pop("import_path")
from _lab_agent.probe import worker
worker.run_discovery(request, sys.argv[1])
"""


@contextmanager
def discover_servers_on_demand(request: LaunchRequest) -> Iterator[None]:
    """Import the tasks inside this block. After it, all their apps' servers are redirected."""
    # The import changes all three, and the other process must start from the same state.
    environment, directory, import_path = dict(os.environ), os.getcwd(), list(sys.path)
    reports: list[dict[str, Any]] = []

    def classify_address(address: str) -> None:
        if not reports:
            reports.append(_request_report(request, environment, directory, import_path))
        _apply_report(reports[0], address)

    redirects.on_unknown_address = classify_address
    try:
        yield
    finally:
        redirects.on_unknown_address = None
    settings.redirect_all_apps()
    os.environ.update(subprocesses.isolate_environment(os.environ))


def _request_report(
    request: LaunchRequest, environment: dict[str, str], directory: str, import_path: list[str]
) -> dict[str, Any]:
    with tempfile.NamedTemporaryFile(dir=request["run_directory"]) as file:
        try:
            process = subprocess.run(
                [sys.executable, "-P", "-c", _SCRIPT, file.name],
                input=json.dumps({**request, "import_path": import_path}).encode(),
                env=environment,
                cwd=directory,
                timeout=_TIMEOUT_SECONDS,
            )
            error = f"exit status {process.returncode}"
        except subprocess.TimeoutExpired:
            error = f"timeout after {_TIMEOUT_SECONDS} s"
        return json.loads(file.read() or "null") or {"error": error, "has_user_url": False}


def _avoid_resource_conflicts() -> None:
    """The waiting worker holds the ports and file locks that its own import has acquired."""
    bind = socket.socket.bind

    def bind_available_port(server: Any, address: Any) -> None:
        try:
            bind(server, address)
        except OSError as error:
            if error.errno != errno.EADDRINUSE or not isinstance(address, tuple):
                raise
            bind(server, (address[0], 0, *address[2:]))

    def make_nonblocking(lock: Callable[..., None]) -> Callable[..., None]:
        def lock_or_raise(file: Any, operation: int, *args: Any) -> None:
            is_unlock = operation == fcntl.LOCK_UN
            lock(file, operation if is_unlock else operation | fcntl.LOCK_NB, *args)

        return lock_or_raise

    socket.socket.bind = bind_available_port  # type: ignore[method-assign]
    fcntl.flock, fcntl.lockf = make_nonblocking(fcntl.flock), make_nonblocking(fcntl.lockf)


def write_report(load_tasks: Callable[[], object], path: str) -> None:
    """Call `load_tasks` with all Redis and AMQP servers redirected. Save what the apps name."""
    redirects.is_discovery = True
    _avoid_resource_conflicts()
    message = None
    try:
        load_tasks()
    except BaseException as error:
        message = f"{type(error).__name__}: {error}"
    settings.redirect_all_apps()
    report = {
        "servers": redirects.servers,
        "has_user_url": redirects.has_user_url,
        "error": message,
    }
    with open(path, "w") as file:
        json.dump(report, file)


def _apply_report(report: dict[str, Any], address: str) -> None:
    if report["error"] and not (report["has_user_url"] or redirects.has_user_url):
        raise IsolationError(
            f"The lab refuses to connect to {address} during import, because "
            "it may be the app's broker or backend. A second import, without that server, "
            f"failed before any app named them ({report['error']}). Configure the app before "
            "this connection, or set CELERY_BROKER_URL to the broker's URL."
        )
    for server, databases in report.get("servers", {}).items():
        for database in databases or [None]:
            redirects.add_location(Location(server, database))
