"""Lead every use of an app's broker and backend to the lab's server, in a worker and its children.

docs/reference/isolation.md states what this covers. Every Python subprocess of a task imports this
package, so it imports neither Celery nor redis-py, and patches them when they are imported.
"""

import json
import os
from typing import Any

from ...protocol import LaunchRequest
from .. import django_databases
from ..import_hooks import patch_on_import
from . import amqp_clients, redis_clients, settings, sockets, subprocesses, transports
from .redirects import STATE_VARIABLE, redirects


def install(request: LaunchRequest) -> None:
    """Isolate a worker."""
    endpoints = {"broker": request["broker"], "backend": request["backend"]}
    redirects.load_state(
        {
            **endpoints,
            "overrides": settings.build_overrides(request),
            "servers": {},
            "test_state_directory": os.environ.get(django_databases.DIRECTORY_VARIABLE),
        }
    )
    _patch_modules()
    settings.redirect_variables()
    os.environ.update(subprocesses.build_variables(os.environ))


def install_inherited() -> None:
    """Isolate a descendant of a worker."""
    redirects.load_state(json.loads(os.environ[STATE_VARIABLE]))
    _patch_modules()


def _patch_modules() -> None:
    patches = {
        "celery.app.base": _patch_app,
        "celery.app.task": transports.patch_task,
        "celery.app.utils": settings.patch_settings,
        "celery.backends.base": transports.patch_backend,
        "celery.backends.redis": transports.patch_redis_backend,
        "kombu.connection": transports.patch_connection,
        "kombu.transport.redis": transports.patch_channel,
        "amqp.transport": amqp_clients.patch_amqp,
        "pika.adapters.utils.connection_workflow": amqp_clients.patch_pika,
        "os": subprocesses.patch_os,
        "subprocess": subprocesses.patch_subprocess,
        "gevent.subprocess": subprocesses.patch_subprocess,
        "socket": sockets.patch_socket,
        "gevent.socket": sockets.patch_socket,
        "eventlet.green.socket": sockets.patch_socket,
    }
    for package in "redis", "redis.asyncio", "valkey", "valkey.asyncio":
        patches[f"{package}.connection"] = redis_clients.patch_connections
        patches[f"{package}.sentinel"] = redis_clients.patch_sentinel
    patch_on_import(patches)
    if redirects.test_state_directory:
        django_databases.install(redirects.test_state_directory)


def _patch_app(module: Any) -> None:
    settings.patch_app(module)
    transports.patch_app(module)
