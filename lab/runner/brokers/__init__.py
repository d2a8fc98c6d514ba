"""Choose the broker and the result backend of a run."""

from lab.runner.brokers.base import Namespace, ResultBackend
from lab.runner.brokers.redis import RedisNamespace, RedisResultBackend
from lab.runner.config import RunConfig
from lab.runner.runtime import Runtime
from lab.runner.services.redis_server import RedisServer

__all__ = ["Namespace", "ResultBackend", "open_broker", "open_result_backend"]


def open_broker(runtime: Runtime, config: RunConfig, run_id: str) -> Namespace:
    return RedisNamespace(runtime.get_supervisor(), _get_redis_server(runtime, config), run_id)


def open_result_backend(runtime: Runtime, config: RunConfig, run_id: str) -> ResultBackend:
    server = _get_redis_server(runtime, config)
    return RedisResultBackend(runtime.get_supervisor(), server, run_id, config.backend_latency_ms)


def _get_redis_server(runtime: Runtime, config: RunConfig) -> RedisServer:
    # An older Celery in the user's environment may not prefix its keys.
    return runtime.get_redis_server(private=config.python is not None)
