"""The servers that this process must not reach, and the lab's endpoints that replace them."""

import _socket
import json
import os
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import SplitResult, urlsplit

from . import handshake
from .addresses import URL_PATTERN, Location, format_address, parse_location

# Holds `Redirects.encode_state()`, for subprocesses.
STATE_VARIABLE = "LAB_ISOLATION"


class IsolationError(RuntimeError):
    """The lab refuses a connection. It is no `OSError`, which a client would retry."""


def make_amqp_error(address: str) -> IsolationError:
    return IsolationError(
        f"The lab refuses an AMQP connection to {address}, because its own broker is Redis. To "
        "reach that, use app.connection() or kombu.Connection()."
    )


class Redirects:
    def load_state(self, state: dict[str, Any]) -> None:
        self._state = state
        self.broker, self.backend = state["broker"], state["backend"]
        # Set if the `celery_lab` fixture started the worker.
        self.test_state_directory: str | None = state["test_state_directory"]
        # The values that replace the settings of every app.
        self.overrides: dict[str, Any] = dict(state["overrides"])
        # By address: the databases that Celery uses on a Redis server, or None for AMQP.
        self.servers: dict[str, list[int] | None] = state["servers"]
        self._broker_url: SplitResult = urlsplit(self.broker["public_url"])
        lab_urls = self._broker_url, urlsplit(self.backend["public_url"])
        self._lab_urls = {format_address(url.hostname, url.port): url for url in lab_urls}
        # Whether any setting has named a broker or backend other than the lab's.
        self.has_user_url = False
        # While the tasks are imported, this is called with each unknown Redis or AMQP address.
        self.on_unknown_address: Callable[[str], None] | None = None
        # Whether this is the process of `discovery`, in which every server is redirected.
        self.is_discovery = False

    def encode_state(self) -> str:
        return json.dumps(self._state)

    def add_url(self, url: str, host: Any = None, port: Any = None) -> None:
        """Redirect the server of a broker or backend URL. `host` and `port` are defaults."""
        location = parse_location(url, host, port)
        if location is None or location.address not in self._lab_urls:
            self.has_user_url = True
            if location:
                self.add_location(location)

    def add_location(self, location: Location) -> None:
        address, database = location
        databases = self.servers.get(address) or []
        if address not in self.servers or database not in [*databases, None]:
            self.servers[address] = None if database is None else [*databases, database]
            os.environ[STATE_VARIABLE] = self.encode_state()

    def is_redirected(self, address: str) -> bool:
        return address in self.servers or address in self._lab_urls

    def classify_server(self, address: str) -> bool:
        """Like `is_redirected`, for a Redis or AMQP server, which an app may have yet to name."""
        if self.on_unknown_address and not self.is_redirected(address):
            self.on_unknown_address(address)
        return self.is_discovery or self.is_redirected(address)

    def connect_socket(self, descriptor: int, address: str) -> None:
        """Make `descriptor` a connection to the lab's server, in place of one to `address`.

        This never yields, and takes no lock. The kernel completes a loopback connection at once.
        """
        databases = [0] if address in self._lab_urls else self.servers.get(address, [])
        if databases is None:
            raise make_amqp_error(address)
        url = self._lab_urls.get(address, self._broker_url)
        command = handshake.DISCOVERY_COMMAND if self.is_discovery else handshake.COMMAND
        connection = _socket.socket()
        try:
            connection.settimeout(None)
            connection.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
            connection.connect((url.hostname, url.port))
            connection.sendall(handshake.encode_handshake(command, url.password or "", databases))
            connection.setblocking(os.get_blocking(descriptor))
            os.dup2(connection.fileno(), descriptor, inheritable=False)
        finally:
            connection.close()

    def replace_urls(self, text: str) -> str:
        """Replace each URL of a redirected server in `text` with one of the lab's server."""

        def replace_url(match: re.Match[str]) -> str:
            location = parse_location(match[0])
            if location is None or location.address not in self.servers:
                return match[0]
            databases = self.servers[location.address] or [0]
            database = handshake.map_database(location.database or 0, databases)
            path = f"/{database}" if database or match[0].count("/") > 2 else ""
            return self._broker_url._replace(path=path).geturl()

        return URL_PATTERN.sub(replace_url, text) if "://" in text else text


# The redirects of this process.
redirects = Redirects()
