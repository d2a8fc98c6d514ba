"""Redirect every other client that connects with Python's sockets."""

import _socket
import functools
import os
from collections.abc import Callable
from typing import Any

from .addresses import format_address, format_path
from .redirects import redirects


def patch_socket(module: Any) -> None:
    """Patch `socket`, or gevent's or eventlet's version of it."""
    module.getaddrinfo = _wrap_resolver(module.getaddrinfo)
    module.socket.connect = _wrap_connect(module.socket.connect, None)
    module.socket.connect_ex = _wrap_connect(module.socket.connect_ex, 0)


def _wrap_resolver(resolve: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(resolve)
    def resolve_unless_redirected(host: Any, port: Any, *args: Any, **kwargs: Any) -> Any:
        if not redirects.is_redirected(format_address(host, port)):
            return resolve(host, port, *args, **kwargs)
        # The name stays, for `connect` to recognize. It may not resolve on this machine.
        address = os.fsdecode(host or "localhost"), int(port)
        return [(_socket.AF_INET, _socket.SOCK_STREAM, _socket.IPPROTO_TCP, "", address)]

    return resolve_unless_redirected


def _wrap_connect(connect: Callable[[Any, Any], Any], success: int | None) -> Callable[..., Any]:
    @functools.wraps(connect)
    def connect_redirected(client: Any, target: Any) -> Any:
        address = ""
        if isinstance(target, str | bytes):
            address = format_path(target)
        elif isinstance(target, tuple) and len(target) > 1 and isinstance(target[0], str | bytes):
            address = format_address(*target[:2])
        if not redirects.is_redirected(address) or client.type != _socket.SOCK_STREAM:
            return connect(client, target)
        redirects.connect_socket(client.fileno(), address)
        return success

    return connect_redirected
