"""The interface between a run and the servers that carry its messages and results."""

from collections.abc import Sequence
from typing import Protocol

from celery_timeout_agent.protocol import Endpoint


class Namespace(Protocol):
    """The part of a server that belongs to one run, such as a key prefix or a virtual host.

    A broker needs nothing more than this.
    """

    @property
    def description(self) -> str:
        """The server's product and version, such as `Redis 7.0.15`."""
        ...

    @property
    def endpoint(self) -> Endpoint:
        """How a Celery app connects to this namespace."""
        ...

    def check_health(self) -> None:
        """Raise `LabError` unless the server responds."""
        ...

    def delete_data(self) -> None:
        """Delete all that the run stored. If the server is down, return without an error."""
        ...


class ResultBackend(Namespace, Protocol):
    @property
    def client_endpoint(self) -> Endpoint:
        """Like `endpoint`, without the latency that workers get."""
        ...

    def read_results(self, task_ids: Sequence[str]) -> dict[str, bytes]:
        """Return the stored payload of each task that has one."""
        ...
