"""The Celery app of the calling process. It sends tasks by name, and reads their results."""

from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any

from celery import Celery, signals
from celery.backends.base import SyncBackendMixin
from celery.backends.redis import RedisBackend
from kombu import pools
from kombu.utils.collections import eqhash

from celery_timeout_agent.probe import messages
from celery_timeout_agent.probe.event_log import EventLog
from celery_timeout_agent.protocol import Endpoint, TaskMetadata
from lab.errors import LabError

_POLL_INTERVAL_SECONDS = 0.005
# `before_task_publish` does not identify the app that is publishing.
_publishing_app: ContextVar[ClientApp | None] = ContextVar("publishing_app", default=None)


@signals.before_task_publish.connect(weak=False)
def _record_publish(headers: dict[str, Any], routing_key: str, **_: Any) -> None:
    app = _publishing_app.get()
    if app is not None:
        now = app.event_log.get_time()
        if app.first_sent_at is None:
            app.first_sent_at = now
        app.event_log.emit(messages.build_sent_event(headers, routing_key, now))


class PollingBackend(SyncBackendMixin, RedisBackend):
    """Polls instead of subscribing, so that a wait can fail and a result can outlive the run."""

    def get(self, key: bytes) -> Any:
        return self.mget([key])[0]

    def mget(self, keys: list[bytes]) -> Any:
        if self.app.cached_results is not None:
            task_ids = (key.removeprefix(self.task_keyprefix).decode() for key in keys)
            return list(map(self.app.cached_results.get, task_ids))
        self.app.check_run()
        return super().mget(keys)

    def on_task_call(self, producer: Any, task_id: str) -> None:
        pass

    def wait_for(self, task_id: str, **options: Any) -> Any:
        return super().wait_for(task_id, **self._add_polling_options(options))

    def get_many(self, task_ids: Any, **options: Any) -> Any:
        return super().get_many(task_ids, **self._add_polling_options(options))

    def _add_polling_options(self, options: dict[str, Any]) -> dict[str, Any]:
        def on_interval() -> None:
            if self.app.cached_results is not None:
                raise LabError("The run has ended, and this task stored no final state.")
            if callback := options.get("on_interval"):
                callback()

        return {**options, "interval": _POLL_INTERVAL_SECONDS, "on_interval": on_interval}


class ClientApp(Celery):
    """Ignores CELERY_* variables and Django, so that it connects only to the run's servers.

    `check_run` is called before each request to a server, and raises if the run has failed.
    """

    def __init__(
        self,
        broker: Endpoint,
        backend: Endpoint,
        celery_config: Mapping[str, Any],
        event_log: EventLog,
        check_run: Callable[[], None],
    ) -> None:
        super().__init__(
            "tasks", loader="celery.loaders.app:AppLoader", fixups=[], set_as_current=False
        )
        self.event_log, self.check_run = event_log, check_run
        # The stored payloads by task id, once the run has ended and its data is deleted.
        self.cached_results: Mapping[str, bytes] | None = None
        self.first_sent_at: float | None = None
        self._broker_url, self._backend_url = broker["url"], backend["url"]
        self._connections: list[Any] = []
        names = (name for name in celery_config if name.startswith(("task_", "control_")))
        self.conf.update({name: celery_config[name] for name in names})
        self.conf.update(
            broker_transport_options={**broker["transport_options"], "max_retries": 0},
            result_backend_transport_options=backend["transport_options"],
            result_backend_thread_safe=True,
            task_always_eager=False,
            task_publish_retry=False,
        )

    def register_task_stubs(self, tasks: Mapping[str, TaskMetadata]) -> None:
        """Register a stub for each of a worker's tasks, with the same options and route."""

        def reject_call(*args: Any, **kwargs: Any) -> None:
            raise LabError("A task runs only on a worker. Send it with .delay().")

        for name in tasks.keys() - self.tasks.keys():
            options = tasks[name]["options"]
            self.task(reject_call, name=name, typing=False, shared=False, lazy=False, **options)
        self.conf.task_routes = {name: {"queue": task["queue"]} for name, task in tasks.items()}
        self.amqp.flush_routes()
        self.amqp.router = self.amqp.Router()

    def send_task(self, name: str, *args: Any, **options: Any) -> Any:
        if self.cached_results is not None:
            raise LabError("These workers have stopped. Send tasks inside the `with` block.")
        self.check_run()
        with _publishing_app.set(self):
            return super().send_task(name, *args, **options)

    def close_connections(self) -> None:
        """Close the connections, which kombu would otherwise pool for the life of the process."""
        self.cached_results = self.cached_results or {}
        self.backend.client.connection_pool.disconnect()
        key = eqhash(self.connection_for_write())
        for pool_group in pools.producers, pools.connections:
            pool = dict.pop(pool_group, key, None)
            if pool is not None:
                pool.force_close_all()
        for connection in self._connections:
            connection.release()
        self.close()

    def _connection(self, url: str, *args: Any, **options: Any) -> Any:
        connection = super()._connection(self._broker_url, *args, **options)
        self._connections.append(connection)
        return connection

    def _get_backend(self) -> PollingBackend:
        return PollingBackend(app=self, url=self._backend_url.removeprefix("redis+"))
