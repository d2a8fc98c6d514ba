"""Connect every kombu connection to the lab's broker, and every result backend to the lab's."""

import functools
import importlib
import sys
from typing import Any
from urllib.parse import unquote, urlsplit

from .redirects import redirects
from .settings import filter_transport_options

_PRESERVED_ARGUMENTS = "connect_timeout", "heartbeat"


def patch_connection(module: Any) -> None:
    """Patch `kombu.connection`."""
    initialize = module.Connection.__init__

    @functools.wraps(initialize)
    def initialize_connection(connection: Any, *args: Any, **kwargs: Any) -> None:
        url = args[0] if args else kwargs.get("hostname")
        if "memory" in (kwargs.get("transport"), str(url).partition(":")[0]):
            initialize(connection, *args, **kwargs)
            return
        if redirects.is_discovery:  # Otherwise a task that the import sends would run twice.
            initialize(connection, "memory://")
            return
        options = filter_transport_options(kwargs.get("transport_options"))
        initialize(
            connection,
            redirects.broker["public_url"],
            transport_options=options | redirects.broker["transport_options"],
            **{name: kwargs[name] for name in _PRESERVED_ARGUMENTS if name in kwargs},
        )

    module.Connection.__init__ = initialize_connection


def patch_channel(module: Any) -> None:
    """Patch `kombu.transport.redis`. A connection shows the public URL, and uses the socket."""
    if module.redis is None:  # kombu reports that redis-py is missing.
        return

    class BrokerConnection(module.redis.UnixDomainSocketConnection):
        def __init__(self, **options: Any) -> None:
            for name in "host", "port", "socket_keepalive", "socket_keepalive_options":
                options.pop(name, None)
            options.update(username=None, password=None, db=0)
            options.pop("socket_connect_timeout", None)
            super().__init__(path=unquote(urlsplit(redirects.broker["url"]).path), **options)

    module.Channel.connection_class = BrokerConnection


def patch_app(module: Any) -> None:
    """Patch `celery.app.base`."""
    module.Celery._get_backend = lambda app: _import_redis_backend().RedisBackend(app=app)


def patch_task(module: Any) -> None:
    """Patch `celery.app.task`."""
    module.Task.backend = property(lambda task: task.app.backend, lambda task, value: None)


def patch_backend(module: Any) -> None:
    """Patch `celery.backends.base`, for the backends that an app's own code constructs."""

    def create_backend(backend_class: type, *args: Any, **kwargs: Any) -> Any:
        redis = _import_redis_backend()
        is_allowed = issubclass(backend_class, (redis.RedisBackend, module.DisabledBackend))
        if is_allowed and not issubclass(backend_class, redis.SentinelBackend):
            return object.__new__(backend_class)
        celery = sys.modules["celery"]
        apps = (value for value in (*args, *kwargs.values()) if isinstance(value, celery.Celery))
        return redis.RedisBackend(app=next(apps, celery.current_app))

    module.Backend.__new__ = create_backend


def patch_redis_backend(module: Any) -> None:
    """Patch `celery.backends.redis`."""
    initialize = module.RedisBackend.__init__

    @functools.wraps(initialize)
    def initialize_backend(backend: Any, *args: Any, url: Any = None, **kwargs: Any) -> None:
        if url:
            redirects.add_url(url)
        for name in "host", "port", "db", "password", "connection_pool":
            kwargs.pop(name, None)
        initialize(backend, url=redirects.backend["url"].removeprefix("redis+"), **kwargs)
        backend.url = redirects.backend["public_url"]

    module.RedisBackend.__init__ = initialize_backend


def remove_task_backend(task: Any) -> None:
    """Remove a backend that was set on `task` itself, as in `@app.task(backend=...)`."""
    for task_class in type(task).__mro__:
        if "backend" in vars(task_class) and not isinstance(vars(task_class)["backend"], property):
            task_class.backend = sys.modules["celery"].Task.backend  # type: ignore[attr-defined]


def _import_redis_backend() -> Any:
    return importlib.import_module("celery.backends.redis")
