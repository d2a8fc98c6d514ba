"""The ancestor of every process that the lab starts, and the last to exit.

It creates the temporary directory, starts programs for its client, and runs the latency proxies
and the HTTP server, where the client's GIL cannot delay them. When the client's pipe closes, as
it does even on SIGKILL, it kills its descendants, removes the directory and deletes the lab's keys.

Requests and replies are JSON lines on standard input and output.
"""

import asyncio
import json
import os
import resource
import shutil
import signal
import sys
import tempfile
from contextlib import suppress
from typing import Any

lazy from redis import RedisError

from celery_timeout_agent.probe.linux import become_subreaper
from lab.runner.services import http_server, latency_proxy
lazy from lab.runner.processes.process_tree import kill_descendants
lazy from lab.runner.services.namespace_proxy import NamespaceProxy
lazy from lab.runner.services.redis_server import create_client, delete_prefixed_keys


class Supervisor:
    """A request names one of the public coroutines, and gives its arguments."""

    def __init__(self, directory: str) -> None:
        self._directory = directory
        # The standard input of each child. Nothing is written; a fork server exits at its EOF.
        self._shutdown_pipe_fd, _ = os.pipe()
        self._key_prefixes: list[tuple[str, str]] = []
        self._proxies: list[asyncio.Server] = []
        self._namespace_proxies: dict[str, NamespaceProxy] = {}

    async def spawn_process(
        self, argv: list[str], log_path: str, environment: dict[str, str]
    ) -> int:
        actions: list[tuple[Any, ...]] = [
            (os.POSIX_SPAWN_DUP2, self._shutdown_pipe_fd, 0),
            (os.POSIX_SPAWN_OPEN, 1, log_path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600),
            (os.POSIX_SPAWN_DUP2, 1, 2),
        ]
        return os.posix_spawn(argv[0], argv, environment, file_actions=actions)

    async def start_proxy(self, path: str, upstream: dict[str, Any], seconds: float) -> None:
        self._proxies.append(await latency_proxy.start_proxy(path, upstream, seconds))

    async def start_namespace_proxy(self, path: str, options: dict[str, Any]) -> int:
        proxy = self._namespace_proxies[path] = NamespaceProxy(path, **options)
        return await proxy.start()

    async def stop_namespace_proxy(self, path: str) -> None:
        if proxy := self._namespace_proxies.pop(path, None):
            proxy.close()

    async def register_key_prefix(self, url: str, prefix: str) -> None:
        self._key_prefixes.append((url, prefix))

    async def _serve_requests(self, client_pid: int) -> None:
        loop = asyncio.get_running_loop()
        requests = asyncio.StreamReader(limit=2**24)
        await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(requests), sys.stdin)
        for signum in signal.SIGTERM, signal.SIGHUP, signal.SIGINT:
            loop.add_signal_handler(signum, requests.feed_eof)
        server = await http_server.start_server()
        _write_reply(
            value={"directory": self._directory, "port": server.sockets[0].getsockname()[1]}
        )
        # A process that the client forked may keep the pipe open after the client has exited.
        while os.getppid() == client_pid:
            try:
                line = await asyncio.wait_for(requests.readline(), 0.5)
            except TimeoutError:
                continue
            if not line:
                return
            method_name, arguments = json.loads(line)
            try:
                _write_reply(value=await getattr(self, method_name)(*arguments))
            except OSError as error:
                _write_reply(error=str(error))

    def run_until_disconnected(self, client_pid: int) -> None:
        try:
            os.chdir(self._directory)
            asyncio.new_event_loop().run_until_complete(self._serve_requests(client_pid))
        finally:
            kill_descendants(os.getpid())
            shutil.rmtree(self._directory, ignore_errors=True)
            for url, prefix in self._key_prefixes:
                with suppress(RedisError, OSError):  # No client is left to report it to.
                    delete_prefixed_keys(create_client(url), prefix)
            os._exit(0)


def _write_reply(**reply: Any) -> None:
    os.write(1, json.dumps(reply).encode() + b"\n")


def main() -> None:
    become_subreaper()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    # A gevent worker opens a connection for each task, and macOS allows 256 descriptors.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 10240)), hard))
    try:
        directory = tempfile.mkdtemp(prefix="celery-lab-")
    except OSError as error:
        return _write_reply(error=f"cannot create a temporary directory: {error}")
    Supervisor(directory).run_until_disconnected(int(sys.argv[1]))
