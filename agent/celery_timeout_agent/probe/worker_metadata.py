"""Describe a worker that is ready, so that the lab can send it tasks by name."""

import inspect
import os
import platform
import sys
from importlib import metadata
from typing import Any

import celery
from celery.local import Proxy

from ..protocol import LimitRole, TaskMetadata, WorkerReady
from . import stacks

_TASK_OPTIONS = "time_limit", "soft_time_limit", "ignore_result", "priority", "expires"
_ENFORCED_LIMITS: dict[str, list[LimitRole]] = {"prefork": ["soft", "hard"], "gevent": ["hard"]}


def build_ready_event(
    worker_name: str, pool: str, consumer: Any, namespace: dict[str, Any]
) -> WorkerReady:
    app = consumer.app
    tasks = {name: task for name, task in app.tasks.items() if not name.startswith("celery.")}
    guarded = pool == "gevent" and getattr(app, "time_limit_guard", False)
    return {
        "kind": "worker-ready",
        "worker": worker_name,
        "pid": os.getpid(),
        "pool": pool,
        "guarded": guarded,
        "enforces": ["soft", "hard"] if guarded else _ENFORCED_LIMITS.get(pool, []),
        "concurrency": consumer.controller.concurrency,
        "queues": [queue.name for queue in consumer.task_consumer.queues],
        "tasks": {name: _describe_task(app, task) for name, task in tasks.items()},
        "aliases": _find_aliases(namespace, tasks),
        "versions": {
            "python": platform.python_version(),
            "celery": celery.__version__,
            "gevent": _get_version("gevent"),
        },
    }


def _describe_task(app: Any, task: Any) -> TaskMetadata:
    # `unwrap` finds the task's own code under `autoretry_for` and other decorators.
    code = getattr(inspect.unwrap(task.run), "__code__", None)
    frame = None
    if code:
        file = code.co_filename
        frame = file, code.co_firstlineno, code.co_name, stacks.is_library(file)
    options = {name: getattr(task, name, None) for name in _TASK_OPTIONS}
    return {
        "frame": frame,
        "options": {
            name: value for name, value in options.items() if isinstance(value, int | float)
        },
        "queue": _find_queue(app, task),
    }


def _find_queue(app: Any, task: Any) -> str:
    queue = getattr(task, "queue", None)
    try:
        route = app.amqp.router.route({"queue": queue} if queue else {}, task.name, (), {}, task)
        return str(route["queue"].name)
    except Exception:  # A user's router may need the real arguments.
        return str(app.conf.task_default_queue)


def _find_aliases(namespace: dict[str, Any], tasks: dict[str, Any]) -> dict[str, str]:
    """Map the names that the user may type to registered task names."""
    aliases = {name.rpartition(".")[2]: name for name in tasks}
    names_by_class = {type(task): name for name, task in tasks.items()}
    for alias, value in namespace.items():
        # `isinstance` would evaluate any lazy object in the namespace.
        if issubclass(type(value), (Proxy, celery.Task)):
            if isinstance(value, celery.Task) and value.name in tasks:
                aliases[alias] = value.name
        elif type(value) is type and value in names_by_class:
            aliases[alias] = names_by_class[value]
    return aliases


def _get_version(package: str) -> str | None:
    if package in sys.modules:
        return str(sys.modules[package].__version__)
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None
