"""A proxy to Redis that delays each reply, as a network would.

Without it, a reply from the same machine often arrives before the worker reads the socket. The
worker then never waits, and gevent's overdue timer never fires.
"""

import asyncio
import socket
import ssl
import struct
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from celery_timeout_agent.probe.linux import read_scheduler_times
lazy from lab.runner.services.redis_url import create_tls_context

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]
_READ_SIZE_BYTES = 2**18
_MAX_EXTRA_DELAY_MS = 100


async def start_proxy(
    path: str, upstream: dict[str, Any], latency_seconds: float
) -> asyncio.Server:
    """Listen on the unix socket `path`. `upstream` is the result of `RedisUrl.get_upstream`."""
    tls_context = create_tls_context(upstream["tls"]) if "tls" in upstream else None

    async def handle_connection(
        client_in: asyncio.StreamReader, client_out: asyncio.StreamWriter
    ) -> None:
        delay = ReplyDelay(latency_seconds, get_peer_pid(client_out))
        with suppress(OSError, EOFError):
            server_in, server_out = await _connect_upstream(upstream, tls_context)
            requests = asyncio.create_task(
                _copy_stream(client_in, server_out, delay.record_request)
            )
            await _copy_stream(server_in, client_out, delay.delay_reply)
            await requests
        client_out.close()

    return await asyncio.start_unix_server(handle_connection, path, backlog=2048)


class ReplyDelay:
    """Delays a reply by `seconds`, not counting the time that the client waits for a CPU."""

    def __init__(self, seconds: float, pid: int | None) -> None:
        self.seconds = seconds
        self.pid = pid if seconds else None
        self.cpu_time_at_request = 0.0

    async def record_request(self) -> None:
        if self.pid:
            self.cpu_time_at_request = read_scheduler_times(self.pid).running

    async def delay_reply(self) -> None:
        if self.seconds:
            await asyncio.sleep(self.seconds)
        for _ in range(_MAX_EXTRA_DELAY_MS):
            if not self._is_client_descheduled():
                return
            await asyncio.sleep(0.001)

    def _is_client_descheduled(self) -> bool:
        if not self.pid:
            return False
        if read_scheduler_times(self.pid).running - self.cpu_time_at_request >= self.seconds:
            return False
        with suppress(OSError), open(f"/proc/{self.pid}/stat", "rb") as stat:
            return stat.read().rpartition(b") ")[2].startswith(b"R")
        return False


def get_peer_pid(writer: asyncio.StreamWriter) -> int | None:
    if sys.platform != "linux":
        return None
    credentials = writer.get_extra_info("socket").getsockopt(
        socket.SOL_SOCKET, socket.SO_PEERCRED, 12
    )
    return int(struct.unpack("3i", credentials)[0])


async def _copy_stream(
    source: asyncio.StreamReader,
    sink: asyncio.StreamWriter,
    before_write: Callable[[], Awaitable[None]],
) -> None:
    with suppress(OSError):
        while data := await source.read(_READ_SIZE_BYTES):
            await before_write()
            sink.write(data)
            await sink.drain()
    sink.close()


async def _connect_upstream(
    upstream: dict[str, Any], tls_context: ssl.SSLContext | None
) -> Streams:
    """Connect and authenticate, so that no worker needs the password or can log it."""
    if "path" in upstream:
        reader, writer = await asyncio.open_unix_connection(upstream["path"])
    else:
        address = upstream["host"], upstream["port"]
        reader, writer = await asyncio.open_connection(*address, ssl=tls_context)
    commands = []
    if "username" in upstream:
        commands.append(["AUTH", upstream["username"], upstream.get("password", "")])
    elif "password" in upstream:
        commands.append(["AUTH", upstream["password"]])
    if upstream.get("db"):
        commands.append(["SELECT", str(upstream["db"])])
    for command in commands:
        arguments = [argument.encode() for argument in command]
        writer.write(b"*%d\r\n" % len(arguments))
        writer.writelines(b"$%d\r\n%s\r\n" % (len(argument), argument) for argument in arguments)
        # After an error, the connection would act as the default user, or on database 0.
        if not (await reader.readline()).startswith(b"+OK"):
            writer.close()
            raise ConnectionError(f"Redis rejected {command[0]}")
    return reader, writer
