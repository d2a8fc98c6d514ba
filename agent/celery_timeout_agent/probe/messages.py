"""Describe task messages. The lab uses this too, for the messages that it sends."""

from datetime import UTC, datetime
from typing import Any

from ..protocol import TaskSent


def build_sent_event(headers: dict[str, Any], routing_key: str, now: float) -> TaskSent:
    """`headers` and `routing_key` are the arguments of `before_task_publish`."""
    return {
        "kind": "sent",
        "id": headers["id"],
        "name": headers["task"],
        "queue": routing_key,
        "retries": headers.get("retries", 0),
        "arguments": headers.get("argsrepr", "()")[:200],
        "due": compute_due_time(headers, now),
    }


def compute_due_time(headers: dict[str, Any], now: float) -> float:
    """Return a message's ETA on the event log's clock, on which the current time is `now`."""
    if not headers.get("eta"):
        return now
    eta = datetime.fromisoformat(headers["eta"]).astimezone()
    return round(now + max(0.0, (eta - datetime.now(UTC)).total_seconds()), 5)
