"""A proxy through which a Redis server appears to hold only one run's keys.

It listens on a unix socket, and on a loopback port for clients that need a host and a port. Other
users of the machine can reach that port, so it requires a password.
"""

import asyncio
import functools
import hmac
from contextlib import suppress
from pathlib import Path

from celery_timeout_agent.probe.isolation import handshake
from lab.runner.services.command_rewriter import Command, CommandRewriter, encode_string
from lab.runner.services.latency_proxy import ReplyDelay, get_peer_pid

_READ_SIZE_BYTES = 2**18
_BACKLOG = 2048
# What each handshake appends to the run's key prefix.
_HANDSHAKE_PREFIXES = {handshake.COMMAND: "", handshake.DISCOVERY_COMMAND: "discovery:"}
_AUTHENTICATION_ERROR = b"-NOAUTH The lab's Redis needs the password in app.conf.broker_url.\r\n"


class NamespaceProxy:
    """Forwards to the unix socket `upstream_path`, and delays replies by `latency_seconds`."""

    def __init__(
        self, path: str, upstream_path: str, prefix: str, password: str, latency_seconds: float
    ) -> None:
        self._path, self._upstream_path = path, upstream_path
        self._prefix, self._password = prefix, password.encode()
        self._latency_seconds = latency_seconds
        self._scripts: dict[bytes, bytes] = {}
        self._servers: list[asyncio.Server] = []

    async def start(self) -> int:
        """Start to listen, and return the TCP port."""
        serve_unix = functools.partial(self._serve_client, is_tcp=False)
        serve_tcp = functools.partial(self._serve_client, is_tcp=True)
        self._servers = [
            await asyncio.start_unix_server(serve_unix, self._path, backlog=_BACKLOG),
            await asyncio.start_server(serve_tcp, "127.0.0.1", 0, backlog=_BACKLOG),
        ]
        return int(self._servers[1].sockets[0].getsockname()[1])

    def close(self) -> None:
        for server in self._servers:
            server.close()
            server.abort_clients()
        Path(self._path).unlink(missing_ok=True)

    async def _serve_client(
        self, client_in: asyncio.StreamReader, client_out: asyncio.StreamWriter, *, is_tcp: bool
    ) -> None:
        with suppress(OSError, EOFError, ValueError):
            delay = ReplyDelay(self._latency_seconds, None if is_tcp else get_peer_pid(client_out))
            command = await self._authenticate_client(client_in, client_out) if is_tcp else None
            if command and command[0] in _HANDSHAKE_PREFIXES:
                rewriter, command = self._accept_handshake(command), None
            else:
                rewriter = CommandRewriter(self._prefix, self._scripts)
            server_in, server_out = await asyncio.open_unix_connection(self._upstream_path)
            requests = asyncio.create_task(
                _forward_commands(client_in, server_out, rewriter, delay, command)
            )
            try:
                await _forward_replies(server_in, client_out, rewriter, delay)
            finally:
                requests.cancel()
        client_out.close()

    async def _authenticate_client(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> Command:
        """Read commands until one has the password, and return it."""
        while True:
            command = await _read_command(reader)
            if command[0].upper() in (b"AUTH", b"HELLO", *_HANDSHAKE_PREFIXES) and any(
                hmac.compare_digest(argument, self._password) for argument in command
            ):
                return command
            writer.write(_AUTHENTICATION_ERROR)
            await writer.drain()

    def _accept_handshake(self, command: Command) -> CommandRewriter:
        prefix = self._prefix + _HANDSHAKE_PREFIXES[command[0]]
        return CommandRewriter(prefix, self._scripts, [int(database) for database in command[2:]])


async def _read_command(reader: asyncio.StreamReader) -> Command:
    """Read an array of strings, or an inline command. Raise `EOFError` at the end of the stream."""
    command: Command = []
    while not command:
        line = await reader.readline()
        if not line:
            raise EOFError
        if not line.startswith(b"*"):
            command = line.split()
            continue
        for _ in range(int(line[1:])):
            size = int((await reader.readline())[1:])
            command.append((await reader.readexactly(size + 2))[:-2])
    return command


async def _forward_commands(
    client: asyncio.StreamReader,
    server: asyncio.StreamWriter,
    rewriter: CommandRewriter,
    delay: ReplyDelay,
    first_command: Command | None,
) -> None:
    pending = bytearray()

    def send_pending() -> None:
        server.write(bytes(pending))
        pending.clear()

    try:
        with suppress(OSError, EOFError, ValueError):
            command = first_command or await _read_command(client)
            while True:
                command = rewriter.rewrite_command(command)
                # A pipeline goes in one write, so that its replies are delayed once.
                if not pending:
                    await delay.record_request()
                    asyncio.get_running_loop().call_soon(send_pending)
                pending += b"*%d\r\n%s" % (len(command), b"".join(map(encode_string, command)))
                await server.drain()
                command = await _read_command(client)
    finally:
        send_pending()
        server.close()


async def _forward_replies(
    server: asyncio.StreamReader,
    client: asyncio.StreamWriter,
    rewriter: CommandRewriter,
    delay: ReplyDelay,
) -> None:
    buffer = bytearray()
    while data := await server.read(_READ_SIZE_BYTES):
        buffer += data
        if replies := _consume_replies(buffer, rewriter):
            await delay.delay_reply()
            client.write(replies)
            await client.drain()


def _consume_replies(buffer: bytearray, rewriter: CommandRewriter) -> bytearray:
    """Remove the complete RESP elements from `buffer`, and return them rewritten."""
    replies, start = bytearray(), 0
    while (line_end := buffer.find(b"\r\n", start)) >= 0:
        kind, end = buffer[start], line_end + 2
        # Only these three types have a payload after their first line.
        if kind in b"$=!" and (size := int(buffer[start + 1 : line_end])) >= 0:
            end += size + 2
            if end > len(buffer):
                break
        if kind == ord("$") and end > line_end + 2:
            replies += rewriter.rewrite_reply(bytes(buffer[line_end + 2 : end - 2]))
        else:
            replies += buffer[start:end]
        start = end
    del buffer[:start]
    return replies
