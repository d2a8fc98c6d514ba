"""Record what Celery does around a task's body: messages, signals and the pool's callbacks."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

from celery import signals
from celery.concurrency.base import BasePool
from celery.worker.request import Request

from ...protocol import TaskReceived
from .. import messages
from ..event_log import event_log
from .task_body import ATTEMPT_PROPERTY

_MAX_STEP_COUNT = 100


def install(worker_name: str, first_attempt_number: int) -> None:
    attempt_numbers = itertools.count(first_attempt_number)

    @signals.task_received.connect(weak=False)
    def on_received(request: Any, **_: Any) -> None:
        number = next(attempt_numbers)
        request.request_dict["properties"][ATTEMPT_PROPERTY] = number, None, None
        event_log.emit(_build_received_event(request, number, worker_name))

    _connect_signals()
    _instrument_pool()
    _instrument_reject()


def _build_received_event(request: Any, attempt_number: int, worker_name: str) -> TaskReceived:
    event: TaskReceived = {
        "kind": "received",
        "attempt": attempt_number,
        "id": request.id,
        "name": request.task.name,
        "worker": worker_name,
        "retries": request.request_dict.get("retries", 0),
        "message": request.request_dict["properties"].get("delivery_tag"),
    }
    if request.eta:
        event["due"] = messages.compute_due_time(request.request_dict, event_log.get_time())
    embedded = request._payload[2] or {}
    steps = [step for step in (embedded.get("chord"), *(embedded.get("chain") or ())) if step]
    if steps:
        event["steps"] = {
            step["options"].get("task_id"): step["task"] for step in steps[:_MAX_STEP_COUNT]
        }
    return event


def _connect_signals() -> None:
    def record_signal(name: str, task_id: str) -> None:
        event_log.emit({"kind": "hook", "id": task_id, "name": name})

    @signals.before_task_publish.connect(weak=False)
    def on_publish(headers: dict[str, Any], routing_key: str, **_: Any) -> None:
        if "id" in headers:  # Task protocol 1 has no headers. Its tasks appear when received.
            event_log.emit(messages.build_sent_event(headers, routing_key, event_log.get_time()))

    @signals.task_postrun.connect(weak=False)
    def on_postrun(task_id: str, state: str | None, **_: Any) -> None:
        event_log.emit({"kind": "hook", "id": task_id, "name": "task_postrun", "state": state})

    @signals.task_success.connect(weak=False)
    def on_success(sender: Any, **_: Any) -> None:
        record_signal("task_success", sender.request.id)

    @signals.task_failure.connect(weak=False)
    def on_failure(task_id: str, **_: Any) -> None:
        record_signal("task_failure", task_id)

    @signals.task_retry.connect(weak=False)
    def on_retry(request: Any, **_: Any) -> None:
        record_signal("task_retry", request.id)

    @signals.task_revoked.connect(weak=False)
    def on_revoked(request: Any, **_: Any) -> None:
        record_signal("task_revoked", request.id)

    @signals.task_unknown.connect(weak=False)
    def on_unknown(id: str, **_: Any) -> None:
        record_signal("task_unknown", id)


def _instrument_reject() -> None:
    original_reject = Request.reject

    @functools.wraps(original_reject)
    def reject_message(request: Any, requeue: bool = False) -> None:
        original_reject(request, requeue)
        if requeue:
            number = request.request_dict["properties"][ATTEMPT_PROPERTY][0]
            event_log.emit({"kind": "requeued", "attempt": number})

    Request.reject = reject_message


def _instrument_pool() -> None:
    original_apply = BasePool.apply_async

    @functools.wraps(original_apply)
    def apply_task(pool: Any, target: Any, args: Any = None, **options: Any) -> Any:
        properties = args[2]["properties"]
        number = properties[ATTEMPT_PROPERTY][0]
        soft_limit = options.get("soft_timeout") or pool.options.get("soft_timeout")
        hard_limit = options.get("timeout") or pool.options.get("timeout")
        properties[ATTEMPT_PROPERTY] = number, soft_limit, hard_limit
        for name in "callback", "error_callback":
            options[name] = functools.partial(_close_attempt, number, options[name])
        on_timeout = options["timeout_callback"]
        options["timeout_callback"] = functools.partial(_report_limit, number, on_timeout)
        return original_apply(pool, target, args, **options)

    BasePool.apply_async = apply_task


def _close_attempt(number: int, callback: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    try:
        return callback(*args, **kwargs)
    finally:
        event_log.emit({"kind": "closed", "attempt": number})


def _report_limit(number: int, callback: Callable[..., Any], soft: bool, timeout: float) -> Any:
    event_log.emit({"kind": "limit", "attempt": number, "soft": soft, "seconds": timeout})
    return callback(soft, timeout) if soft else _close_attempt(number, callback, soft, timeout)
