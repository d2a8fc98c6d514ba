"""Run a server as a child process, and read its log."""

import os
import re
import signal
import socket
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from lab.polling import wait_until

START_TIMEOUT_SECONDS = 120
_STOP_TIMEOUT_SECONDS = 15
_DEVELOPER_VARIABLES = (
    "JUPYTER",
    "IPYTHON",
    "XDG_",
    "LAB_",
    "CELERY_",
    "PYTHON",
    "MAKE",
    "VIRTUAL_ENV",
)


class Server:
    def __init__(self, process: subprocess.Popen[bytes], log_path: Path) -> None:
        self.process = process
        self._log_path = log_path

    def read_log(self) -> str:
        return self._log_path.read_text(errors="replace")

    def wait_for_log(self, pattern: str) -> re.Match[str]:
        """Return the first match of `pattern` in the log. Raise if the server exits first."""
        wait_until(
            lambda: self.process.poll() is not None or re.search(pattern, self.read_log()),
            START_TIMEOUT_SECONDS,
            interval=0.1,
        )
        log = self.read_log()
        if match := re.search(pattern, log):
            return match
        raise RuntimeError(f"No {pattern!r} in the log (exit status {self.process.poll()}):\n{log}")

    def wait_for_jupyter_url(self) -> str:
        """Return the URL that JupyterLab printed, including its token, once it listens there."""
        url, port = self.wait_for_log(r"(http://127\.0\.0\.1:(\d+)/\S*token=\w+)\n").groups()
        if not wait_until(lambda: _is_listening(int(port)), START_TIMEOUT_SECONDS, interval=0.1):
            raise RuntimeError(f"Nothing listens on port {port}. The log:\n{self.read_log()}")
        return url

    def list_descendants(self) -> list[psutil.Process]:
        with suppress(psutil.NoSuchProcess):
            if self.process.poll() is None:  # Otherwise its pid may have been reused.
                return list(psutil.Process(self.process.pid).children(recursive=True))
        return []

    def stop(self) -> None:
        """Send SIGTERM and wait, then kill whatever remains of the process tree."""
        descendants = self.list_descendants()
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(_STOP_TIMEOUT_SECONDS)
        self.process.kill()
        self.process.wait()
        _, remaining_processes = psutil.wait_procs(descendants, timeout=2)
        for process in remaining_processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()


def _is_listening(port: int) -> bool:
    with socket.socket() as connection:
        return connection.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def run_server(command: Sequence[str | Path], log_path: Path, **options: Any) -> Iterator[Server]:
    """Run `command` for the duration of the block. `options` are those of `subprocess.Popen`."""
    with open(log_path, "wb") as log_file:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=log_file, stderr=log_file, **options
        )
    server = Server(process, log_path)
    with signal_if_orphaned(process.pid, signal.SIGTERM):
        try:
            yield server
        finally:
            server.stop()


@contextmanager
def signal_if_orphaned(pid: int, signum: signal.Signals) -> Iterator[None]:
    """Send `signum` to `pid` if this process dies in the block. A negative `pid` is a group.

    SIGTERM and SIGKILL run no `finally` clause, but they close the pipe that the shell reads.
    """
    script = f"read -r line || kill -s {signum.name.removeprefix('SIG')} -- {pid}"
    with subprocess.Popen(script, shell=True, stdin=subprocess.PIPE, process_group=0) as watchdog:
        try:
            yield
        finally:
            watchdog.communicate(b"\n")


@contextmanager
def reserve_port() -> Iterator[int]:
    """Hold a loopback port for a server whose port must be known before it starts.

    The socket is bound but does not listen. Linux then assigns the port to no other socket, but
    lets a server that sets SO_REUSEADDR bind it explicitly.
    """
    with socket.socket() as placeholder:
        placeholder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        placeholder.bind(("127.0.0.1", 0))
        yield placeholder.getsockname()[1]


def make_user_environment(home_directory: Path, *path_directories: Path) -> dict[str, str]:
    """Return a new user's variables, without the developer's Python, Jupyter or lab settings.

    Creates `home_directory`. `path_directories` go at the front of PATH.
    """
    home_directory.mkdir(parents=True, exist_ok=True)
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(_DEVELOPER_VARIABLES)
    }
    return inherited | {
        "HOME": str(home_directory),
        "PATH": os.pathsep.join([*map(str, path_directories), inherited["PATH"]]),
        "PYTHONUNBUFFERED": "1",  # Logs are read while the server runs.
    }
