"""Validate `LAB_REDIS_URL`, which may be written for redis-py or for Celery."""

import os
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit
lazy import ssl

lazy from redis import ConnectionPool, RedisError
lazy from redis.asyncio.connection import RedisSSLContext
lazy from redis.connection import parse_url

from lab.errors import LabError

URL_VARIABLE = "LAB_REDIS_URL"
_CELERY_SCHEMES = {"redis+socket": "unix", "socket": "unix"}
_PATH_OPTIONS = "ssl_ca_certs", "ssl_ca_path", "ssl_certfile", "ssl_keyfile"
# These tune an application's client. The lab's own client needs short timeouts, and bytes.
_IGNORED_OPTIONS = {
    "decode_responses",
    "max_connections",
    "retry_on_error",
    "retry_on_timeout",
    "socket_connect_timeout",
    "socket_timeout",
}


class RedisUrl:
    """`text` is the URL as redis-py spells it. It holds the passwords; no error message does."""

    def __init__(self, url: str) -> None:
        try:
            self.text = _normalize_url(url)
            self._options: dict[str, Any] = parse_url(self.text)
        except ValueError as error:
            # Only this message is safe to show: urllib's may quote a part of the password.
            if str(error).startswith("Invalid value for"):
                raise LabError(f"{URL_VARIABLE}: {error}") from None
            raise LabError(
                f"{URL_VARIABLE} is not a Redis URL. It should look like redis://localhost:6379/0. "
                "Percent-encode any of / ? # @ [ ] in its password."
            ) from None
        self._check_options()

    @property
    def address(self) -> str:
        upstream = self.get_upstream()
        return str(upstream.get("path") or f"{upstream['host']}:{upstream['port']}")

    def get_upstream(self) -> dict[str, Any]:
        """Return what the latency proxy needs to connect, as JSON data."""
        upstream: dict[str, Any] = {"host": "localhost", "port": 6379}
        for name in "host", "port", "path", "db", "username", "password":
            if name in self._options:
                upstream[name] = self._options[name]
        if self.text.startswith("rediss:"):
            upstream["tls"] = self._get_tls_options()
        return upstream

    def _get_tls_options(self) -> dict[str, Any]:
        return {name: value for name, value in self._options.items() if name.startswith("ssl_")}

    def _check_options(self) -> None:
        tls_options = self._get_tls_options()
        if tls_options and not self.text.startswith("rediss:"):
            names = ", ".join(tls_options)
            raise LabError(f"{URL_VARIABLE} sets {names}, so it must start with rediss://.")
        for name in _PATH_OPTIONS:
            if name in tls_options and not os.access(tls_options[name], os.R_OK):
                raise LabError(
                    f"{URL_VARIABLE} sets {name} to {tls_options[name]}, "
                    "which is missing or unreadable."
                )
        try:
            ConnectionPool(**self._options).make_connection()  # This does not connect.
        except (TypeError, ValueError, RedisError) as error:
            raise LabError(f"{URL_VARIABLE} has an option that redis-py rejects: {error}") from None
        if tls_options:
            try:
                create_tls_context(tls_options)
            except (OSError, TypeError, ValueError) as error:
                names = ", ".join(tls_options)
                raise LabError(
                    f"Cannot load the TLS options of {URL_VARIABLE} ({names}): {error}. "
                    "Certificates and keys must be PEM, and an encrypted key needs ssl_password."
                ) from None


def create_tls_context(tls_options: dict[str, Any]) -> ssl.SSLContext:
    """Return the context that redis-py builds from `tls_options`, with the same defaults."""
    # OCSP is not part of a context. The lab's own client validates it, before any worker starts.
    arguments = {
        name.removeprefix("ssl_"): value
        for name, value in tls_options.items()
        if "ocsp" not in name
    }
    # Without a password, OpenSSL would prompt on the terminal for that of an encrypted key.
    defaults: dict[str, Any] = {"cert_reqs": "required", "check_hostname": True, "password": ""}
    return RedisSSLContext(**defaults | arguments).get()


def _normalize_url(url: str) -> str:
    parts = urlsplit(url.strip())
    scheme = _CELERY_SCHEMES.get(parts.scheme, parts.scheme)
    query = parse_qsl(parts.query, keep_blank_values=True)
    names = "".join(name for name, _ in query)
    # An unquoted delimiter in a password ends the authority, and the rest would be the host.
    if "@" in parts.fragment + names or (scheme != "unix" and "@" in parts.path):
        raise ValueError("'@' follows the authority")
    if scheme != "unix" and not parts.netloc and parts.path[:1] not in ("", "/"):
        raise ValueError("'//' does not follow the scheme")
    options = []
    for name, value in query:
        if name == "virtual_host":
            name = "db"
        elif name == "ssl_cert_reqs":
            value = value.lower().removeprefix("cert_")
        elif name in _PATH_OPTIONS and value:
            value = os.path.abspath(value)  # The supervisor has another working directory.
        if name not in _IGNORED_OPTIONS:
            options.append((name, value))
    return f"{scheme}://{parts.netloc}{parts.path}?{urlencode(options)}".removesuffix("?")
