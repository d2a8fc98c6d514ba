"""Record writes to the Redis result backend, and the broker's remote control subscription."""

import functools
import itertools
import os
from typing import Any

from celery import states
from celery.backends.redis import RedisBackend
from kombu.transport.redis import Channel

from ...protocol import WriteStarted
from ..event_log import event_log


def install(worker_name: str) -> None:
    _instrument_subscribe(worker_name)
    _instrument_writes()


def _instrument_subscribe(worker_name: str) -> None:
    original_subscribe = Channel._subscribe

    @functools.wraps(original_subscribe)
    def subscribe_channel(channel: Any) -> None:
        original_subscribe(channel)
        event_log.emit({"kind": "listening", "worker": worker_name})

    Channel._subscribe = subscribe_channel  # type: ignore[method-assign]


def _instrument_writes() -> None:
    """Record each write before it is sent and after it is confirmed.

    If a timeout or a kill comes between the two, the lab reads the stored state from the backend.
    """
    original_write = RedisBackend._set_with_state
    write_numbers = itertools.count()

    @functools.wraps(original_write)
    def write_state(backend: Any, key: bytes, value: Any, state: str) -> Any:
        prefix = backend.task_keyprefix
        if not key.startswith(prefix):  # A group's list of members.
            return original_write(backend, key, value, state)
        write_id = f"{os.getpid()}.{next(write_numbers)}"
        task_id = key[len(prefix) :].decode()
        event: WriteStarted = {"kind": "writing", "id": task_id, "write": write_id, "state": state}
        if state in states.EXCEPTION_STATES:
            _add_exception(event, backend.decode(value)["result"])
        event_log.emit(event)
        result = original_write(backend, key, value, state)
        event_log.emit({"kind": "written", "write": write_id})
        return result

    RedisBackend._set_with_state = write_state


def _add_exception(event: WriteStarted, error: Any) -> None:
    if isinstance(error, BaseException):  # The pickle serializer stores the exception itself.
        error = {"exc_type": type(error).__name__, "exc_message": error.args}
    if isinstance(error, dict) and "exc_type" in error:
        event["exception"] = error["exc_type"].rpartition(".")[2]
        event["message"] = ", ".join(map(str, error["exc_message"]))[:500]
