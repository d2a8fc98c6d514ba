"""Redirect redis-py, and its fork valkey-py, above the socket: without TLS or Sentinel."""

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote, urlsplit

from .addresses import format_address, format_path
from .redirects import redirects

_CONNECTION_CLASSES = "Connection", "SSLConnection", "UnixDomainSocketConnection"


def patch_connections(module: Any) -> None:
    """Patch `redis.connection` or `redis.asyncio.connection`."""
    for name in _CONNECTION_CLASSES:
        connection_class = getattr(module, name)
        if connect := vars(connection_class).get("_connect"):
            wrap = _wrap_async_connect if inspect.iscoroutinefunction(connect) else _wrap_connect
            connection_class._connect = functools.wraps(connect)(wrap(connect))


def patch_sentinel(module: Any) -> None:
    """Patch `redis.sentinel` or `redis.asyncio.sentinel`. A redirected sentinel is the master."""
    sentinel_class = module.Sentinel
    sentinel_class.discover_master = _wrap_discovery(sentinel_class.discover_master, tuple)
    sentinel_class.discover_slaves = _wrap_discovery(
        sentinel_class.discover_slaves, lambda address: [address]
    )


def _find_redirected_address(connection: Any) -> str | None:
    if path := getattr(connection, "path", None):
        endpoints = redirects.broker, redirects.backend
        if any(path == unquote(urlsplit(endpoint["url"]).path) for endpoint in endpoints):
            return None
        address = format_path(path)
    else:
        address = format_address(connection.host, connection.port)
    return address if redirects.classify_server(address) else None


def _open_socket(address: str) -> Any:
    connection = sys.modules["socket"].socket()  # gevent's, if it has patched the module.
    try:
        redirects.connect_socket(connection.fileno(), address)
    except BaseException:
        connection.close()
        raise
    return connection


def _wrap_connect(connect: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def connect_redirected(connection: Any) -> Any:
        address = _find_redirected_address(connection)
        if address is None:
            return connect(connection)
        lab_socket = _open_socket(address)
        lab_socket.settimeout(connection.socket_timeout)
        return lab_socket

    return connect_redirected


def _wrap_async_connect(connect: Callable[[Any], Any]) -> Callable[[Any], Any]:
    async def connect_redirected(connection: Any) -> None:
        address = _find_redirected_address(connection)
        if address is None:
            await connect(connection)
        else:
            streams = await sys.modules["asyncio"].open_connection(sock=_open_socket(address))
            connection._reader, connection._writer = streams

    return connect_redirected


def _wrap_discovery(discover: Callable[..., Any], build_result: Callable[..., Any]) -> Any:
    def find_result(sentinel: Any) -> Any:
        for client in sentinel.sentinels:
            options = client.connection_pool.connection_kwargs
            address = options.get("host"), options.get("port")
            if redirects.classify_server(format_address(*address)):
                return build_result(address)
        return None

    def discover_redirected(sentinel: Any, *args: Any, **kwargs: Any) -> Any:
        return find_result(sentinel) or discover(sentinel, *args, **kwargs)

    async def discover_redirected_async(sentinel: Any, *args: Any, **kwargs: Any) -> Any:
        return find_result(sentinel) or await discover(sentinel, *args, **kwargs)

    is_async = inspect.iscoroutinefunction(discover)
    return functools.wraps(discover)(discover_redirected_async if is_async else discover_redirected)
