"""Start the supervisor process, and send it requests."""

import itertools
import json
import os
import shutil
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import celery_timeout_agent
from celery_timeout_agent.task_helpers import PAGES_HOST
from lab import files
from lab.errors import LabError
from lab.polling import wait_until
from lab.runner.processes import process_tree
from lab.runner.services.redis_url import URL_VARIABLE

# A unix socket's path must fit in 104 bytes on macOS, including its file name.
_MAX_DIRECTORY_BYTES = 90
_START_TIMEOUT_SECONDS = 60
_IMPORT_ROOTS = [str(Path(__file__).parents[3]), os.path.dirname(celery_timeout_agent.__path__[0])]


class SupervisedService:
    """A child of the supervisor that listens on a unix socket."""

    def __init__(self, title: str, socket_path: Path, pid: int) -> None:
        self.title, self.socket_path, self.pid = title, socket_path, pid

    @property
    def is_alive(self) -> bool:
        return process_tree.is_alive(self.pid)

    def connect(self) -> socket.socket:
        """Wait until the service accepts a connection. Raise `LabError` if it exits first."""
        connection = wait_until(self._try_connect, _START_TIMEOUT_SECONDS)
        if connection is None:
            raise self.make_start_error()
        return connection

    def make_start_error(self) -> LabError:
        # An exiting process may close its socket before it logs the reason.
        wait_until(lambda: not self.is_alive, 5)
        log_tail = files.read_last_lines(self.socket_path.with_suffix(".log"), 4)
        return LabError(f"{self.title} could not start. {log_tail or 'Its log is empty.'}")

    def _try_connect(self) -> socket.socket | None:
        if not self.is_alive:
            raise self.make_start_error()
        connection = socket.socket(socket.AF_UNIX)
        connection.settimeout(_START_TIMEOUT_SECONDS)
        if connection.connect_ex(str(self.socket_path)) == 0:
            return connection
        connection.close()
        return None


class SupervisorClient:
    def __init__(self) -> None:
        self._client_pid = os.getpid()
        self._path_numbers = itertools.count()
        self._lock = threading.RLock()
        self.directory: Path | None = None
        script = (
            f"import sys; sys.path += {_IMPORT_ROOTS!r}; "
            "from lab.runner.processes.supervisor import main; main()"
        )
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", script, str(self._client_pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            # Ctrl-C and a kernel restart signal the client's process group, which it must survive.
            start_new_session=True,
        )
        try:
            greeting = self._exchange_messages(None)
            self.directory = Path(greeting["directory"])
            if len(os.fsencode(self.directory)) > _MAX_DIRECTORY_BYTES:
                raise LabError(
                    f"The temporary directory {self.directory.parent} has too long a path for a "
                    "unix socket. Set TMPDIR to a shorter one, such as /tmp."
                )
        except BaseException:
            self.close()
            raise
        self.pages_url = f"http://{PAGES_HOST}:{greeting['port']}"

    @property
    def is_alive(self) -> bool:
        is_running = os.getpid() == self._client_pid and self.process.poll() is None
        return is_running and self.directory is not None and self.directory.is_dir()

    def allocate_path(self, suffix: str = "") -> Path:
        """Return an unused path in the temporary directory."""
        assert self.directory is not None
        return self.directory / f"{next(self._path_numbers)}{suffix}"

    def start_service(self, title: str, socket_path: Path, argv: list[str]) -> SupervisedService:
        log_path = str(socket_path.with_suffix(".log"))
        # Without this variable, which it reads at exec, macOS's Objective-C runtime aborts a
        # forked child that first uses a system framework after its parent has started a thread.
        environment = {"OBJC_DISABLE_INITIALIZE_FORK_SAFETY": "YES", **os.environ}
        environment.pop(URL_VARIABLE, None)  # It may hold a password.
        pid = self._send_request("spawn_process", argv, log_path, environment)
        return SupervisedService(title, socket_path, pid)

    def start_latency_proxy(self, upstream: dict[str, Any], latency_seconds: float) -> Path:
        """Return the socket of a new proxy to `upstream`, as `RedisUrl` describes it."""
        path = self.allocate_path(".sock")
        self._send_request("start_proxy", str(path), upstream, latency_seconds)
        return path

    def start_namespace_proxy(self, path: Path, **options: Any) -> int:
        """Start a `NamespaceProxy` on the unix socket `path`, and return its TCP port."""
        return int(self._send_request("start_namespace_proxy", str(path), options))

    def stop_namespace_proxy(self, path: Path) -> None:
        self._send_request("stop_namespace_proxy", str(path))

    def register_key_prefix(self, url: str, prefix: str) -> None:
        """Have the keys under `prefix` deleted from the Redis at `url` when this process exits."""
        self._send_request("register_key_prefix", url, prefix)

    def close(self) -> None:
        if os.getpid() != self._client_pid:
            return
        for pipe in self.process.stdin, self.process.stdout:
            assert pipe is not None
            with suppress(OSError):
                pipe.close()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(10)
        if self.process.returncode != 0 and self.directory is not None:  # It did not clean up.
            process_tree.kill_process_group(self.process.pid)
            self.process.wait()
            shutil.rmtree(self.directory, ignore_errors=True)
        self.directory = None

    def _send_request(self, method_name: str, *arguments: Any) -> Any:
        with self._lock:
            try:
                return self._exchange_messages([method_name, arguments])
            except KeyboardInterrupt:
                self.close()  # The next request would read this one's reply.
                raise

    def _exchange_messages(self, request: list[Any] | None) -> Any:
        assert self.process.stdin and self.process.stdout
        try:
            if request:
                self.process.stdin.write(json.dumps(request).encode() + b"\n")
                self.process.stdin.flush()
            reply = json.loads(self.process.stdout.readline())
        except OSError, ValueError:
            raise make_supervisor_died_error() from None
        if "error" in reply:
            raise LabError(f"The lab could not start: {reply['error']}")
        return reply["value"]


def make_supervisor_died_error() -> LabError:
    return LabError("The lab's supervisor process died. The next run starts another.")
