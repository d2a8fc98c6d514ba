"""Redis as a broker and as a result backend. Every run has a key prefix of its own."""

import secrets
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import quote, unquote, urlsplit

from celery_timeout_agent.protocol import Endpoint
from lab.errors import LabError
from lab.runner.processes.supervisor_client import SupervisorClient
from lab.runner.services.redis_server import RedisServer


class RedisNamespace:
    """The keys of the run `run_id`. Its broker and backend share them, as one database."""

    def __init__(
        self, supervisor: SupervisorClient, server: RedisServer, run_id: str, latency_ms: float = 0
    ) -> None:
        server.check_health()
        self._supervisor, self._server = supervisor, server
        self._prefix = f"{server.key_prefix}{run_id}:"
        self._celery_prefix = f"{self._prefix}0:"
        self.description = server.description
        self._proxy_path, password = supervisor.allocate_path(".sock"), secrets.token_hex(16)
        port = supervisor.start_namespace_proxy(
            self._proxy_path,
            upstream_path=unquote(urlsplit(server.get_celery_url()).path),
            prefix=self._prefix,
            password=password,
            latency_seconds=latency_ms / 1000,
        )
        # Celery prefixes only its own commands, and not those of a task that borrows its client.
        # So a shared server is reached only through the proxy.
        self.endpoint: Endpoint = {
            "url": f"redis+socket://{quote(str(self._proxy_path))}",
            "transport_options": {},
            "public_url": f"redis://default:{password}@127.0.0.1:{port}/0",
        }
        if server.is_private:
            self.endpoint = self._build_direct_endpoint(latency_ms)

    def check_health(self) -> None:
        self._server.check_health()

    def delete_data(self) -> None:
        # `check_health` reports a server that is down, and this must not replace that error.
        with suppress(LabError):
            self._supervisor.stop_namespace_proxy(self._proxy_path)
        with suppress(LabError):
            self._server.delete_keys(self._prefix)

    def _build_direct_endpoint(self, latency_ms: float) -> Endpoint:
        return self.endpoint | {
            "url": self._server.get_celery_url(latency_ms),
            "transport_options": {"global_keyprefix": self._celery_prefix},
        }


class RedisResultBackend(RedisNamespace):
    @property
    def client_endpoint(self) -> Endpoint:
        return self._build_direct_endpoint(0)

    def read_results(self, task_ids: Sequence[str]) -> dict[str, bytes]:
        keys = [f"celery-task-meta-{task_id}" for task_id in task_ids]
        payloads = self._server.read_keys([self._celery_prefix + key for key in keys])
        if self._server.is_private and not any(payloads):  # Celery 5.2 ignores the prefix.
            payloads = self._server.read_keys(keys)
        pairs = zip(task_ids, payloads, strict=True)
        return {task_id: payload for task_id, payload in pairs if payload}
