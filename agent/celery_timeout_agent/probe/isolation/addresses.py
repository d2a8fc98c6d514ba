"""Reduce broker and backend URLs to the addresses of their servers."""

import os
import re
from typing import Any, NamedTuple
from urllib.parse import parse_qs, unquote, urlsplit

URL_PATTERN = re.compile(r"""[a-z][a-z+-]*://[^\s;,"'`]*""")
REDIS_PORT = 6379
_SENTINEL_PORTS = dict.fromkeys(["sentinel", "redis-sentinel", "redis+sentinel"], 26379)
_REDIS_PORTS = _SENTINEL_PORTS | dict.fromkeys(
    ["redis", "rediss", "rediscluster", "redis-cluster", "valkey", "valkeys"], REDIS_PORT
)
_AMQP_PORTS = {"amqp": 5672, "pyamqp": 5672, "librabbitmq": 5672, "amqps": 5671}
_SOCKET_SCHEMES = {"redis+socket", "socket", "unix"}
_LOOPBACK_HOSTS = {"", "localhost", "127.0.0.1", "::1", "0.0.0.0", "::", "::ffff:127.0.0.1"}


class Location(NamedTuple):
    address: str
    database: int | None  # None on an AMQP server.


def format_address(host: Any, port: Any) -> str:
    """Return `host:port`, with one spelling for all the names of this machine."""
    name = os.fsdecode(host or "").lower().rstrip(".")
    return f"{'localhost' if name in _LOOPBACK_HOSTS else name}:{port}"


def format_path(path: Any) -> str:
    """Return the address of a unix socket."""
    return "/" + os.path.abspath(os.fsdecode(path)).lstrip("/")


def parse_location(url: str, host: Any = None, port: Any = None) -> Location | None:
    """Return None unless `url` names a Redis or AMQP server. `host` and `port` are defaults."""
    try:
        parts = urlsplit(url)
        query = parse_qs(parts.query)
        database = (query.get("virtual_host") or query.get("db") or [""])[0]
        if parts.scheme in _SOCKET_SCHEMES:
            return Location(format_path(unquote(parts.path)), int(database or 0))
        default_port = (_REDIS_PORTS | _AMQP_PORTS).get(parts.scheme)
        if default_port is None:
            return None
        address = format_address(parts.hostname or host, parts.port or port or default_port)
    except ValueError:
        return None
    if parts.scheme in _AMQP_PORTS:
        return Location(address, None)
    database = database or parts.path.strip("/")
    return Location(address, int(database) if database.isdecimal() else 0)
