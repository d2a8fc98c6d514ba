"""An HTTP server on loopback whose responses are as slow as the query string specifies."""

import asyncio
from contextlib import suppress
from urllib.parse import parse_qsl, urlsplit

from celery_timeout_agent.task_helpers import PAGES_HOST

MAX_BODY_BYTES = 10_000_000
_DRIP_INTERVAL_SECONDS = 0.1


async def start_server() -> asyncio.Server:
    return await asyncio.start_server(_handle_connection, PAGES_HOST, 0, backlog=2048)


async def _handle_connection(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(OSError, EOFError, asyncio.LimitOverrunError):
        while True:
            request = await reader.readuntil(b"\r\n\r\n")
            try:
                await _write_response(urlsplit(request.split()[1].decode()).query, writer)
            except (ValueError, IndexError, OverflowError) as error:
                reason = str(error).encode()
                writer.write(_format_headers("400 Bad Request", len(reason)) + reason)
            if b"connection: close" in request.lower():
                break
    writer.close()


async def _write_response(query: str, writer: asyncio.StreamWriter) -> None:
    parameters = dict(parse_qsl(query, keep_blank_values=True))
    text, repeat = parameters.get("text", "page").encode(), int(parameters.get("repeat", 1))
    if len(text) * repeat > MAX_BODY_BYTES:
        raise ValueError(f"A page holds at most {MAX_BODY_BYTES} bytes.")
    body = text * repeat
    chunk_count = round(float(parameters.get("drip", 0)) / _DRIP_INTERVAL_SECONDS)
    await asyncio.sleep(float(parameters.get("delay", 0)))
    if not chunk_count:
        writer.write(_format_headers("200 OK", len(body)) + body)
        return await writer.drain()
    # Padded so that every chunk has at least one byte.
    body = body.ljust(min(chunk_count, MAX_BODY_BYTES))
    writer.write(_format_headers("200 OK", len(body)))
    for index in range(chunk_count):
        await asyncio.sleep(_DRIP_INTERVAL_SECONDS)
        start, end = (len(body) * n // chunk_count for n in (index, index + 1))
        writer.write(body[start:end])
        await writer.drain()


def _format_headers(status: str, length: int) -> bytes:
    return (
        f"HTTP/1.1 {status}\r\nContent-Length: {length}\r\n"
        "Content-Type: text/plain; charset=utf-8\r\nX-Content-Type-Options: nosniff\r\n\r\n"
    ).encode()
