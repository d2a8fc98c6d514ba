"""Stand-ins for what an exercise's program cannot change: sites, a database, a parser, a bank.

Import them from `lab.workshop.services`. The checker decides how each behaves, and reads back what
was done to them. A call that waits yields to the event loop as a socket would; one that computes
does not. The others return at once.
"""

import json
import os
import sys
import time
from pathlib import Path
from typing import Any, TypedDict

from lab import burn, effect, scratch

__all__ = [
    "NotFound",
    "alert",
    "cached",
    "charge",
    "converter",
    "download",
    "insert",
    "load",
    "lock",
    "parse",
    "post",
    "render",
    "save",
    "unlock",
    "was_charged",
]

CONFIG_FILE = "world.json"
CALL_LOG_FILE = "ledger.jsonl"
_CONVERTER_SCRIPT = """
import sys, time
seconds, call_log_path, line = sys.argv[1:]
time.sleep(float(seconds))
with open(call_log_path, "a") as file:
    file.write(line)
"""


class Reply(TypedDict, total=False):
    """The response to one request. A download without `text` is a 404."""

    text: str
    status: int
    refused: bool
    delay: float  # Seconds before the server receives the request.
    reply_delay: float  # Seconds between a charge and the bank's reply.


class ServiceConfig(TypedDict, total=False):
    """How the services behave during a check."""

    replies: dict[str, list[Reply]]  # Successive replies by URL or order. The last one repeats.
    costs: dict[str, float]  # Seconds of work by text or video.
    cache: dict[str, int]


class ServiceCall(TypedDict):
    """One line of the call log."""

    kind: str
    key: str
    value: Any
    pid: int


class NotFound(Exception):
    """The site answered 404."""


def download(url: str, timeout: float | None = None) -> str:
    """Wait for a page, and return its text.

    Raises `NotFound` for a 404, `ConnectionError`, or `TimeoutError` after `timeout` seconds.
    """
    reply = _send_request("download", url, timeout)
    if "text" not in reply:
        raise NotFound(url)
    _record_call("downloaded", url)
    return reply["text"]


def post(url: str, message: str) -> int:
    """Send a message and wait for the HTTP status. Raises `ConnectionError`."""
    status = _send_request("post", url, None).get("status", 404)
    if status == 200:
        _record_call("posted", url, message, effect_label="posted")
    return status


def parse(text: str) -> list[str]:
    """Return a text's words. This is CPU work, in one call that never yields."""
    _compute("parse", text)
    return text.split()


def render(text: str) -> str:
    """Lay a text out as a document. This is CPU work, in one call that never yields."""
    _compute("render", text)
    return f"%PDF {text}"


def cached(key: str) -> str:
    """Return the last known value for a key."""
    return str(_read_config()["cache"][key])


def save(key: str, value: Any) -> None:
    """Store a row, in place of any row with this key."""
    _record_call("saved", key, value, effect_label="saved")


def insert(key: str, value: Any) -> None:
    """Add a row, whether or not there is one with this key."""
    _record_call("inserted", key, value, effect_label="row inserted")


def load(key: str) -> Any:
    """Return what was last stored under a key, or None."""
    values = _read_values(key, "saved", "inserted")
    return values[-1] if values else None


def lock(key: str) -> None:
    """Take a lock. It stays taken until `unlock`."""
    _record_call("locked", key, effect_label="locked")


def unlock(key: str) -> None:
    """Release a lock."""
    _record_call("unlocked", key, effect_label="unlocked")


def alert(key: str) -> None:
    """Page whoever is on call."""
    _record_call("alerted", key, effect_label="alert")


def converter(video: str) -> list[str]:
    """Return the command that converts a video. It publishes the preview as its last step."""
    seconds = _read_config()["costs"][video]
    arguments = [
        str(seconds),
        str(scratch(CALL_LOG_FILE)),
        _serialize_call("published", video, None),
    ]
    return [sys.executable, "-I", "-S", "-c", _CONVERTER_SCRIPT, *arguments]


def charge(customer: str, cents: int, order: str, idempotency_key: str | None = None) -> None:
    """Have the bank take a payment, and wait for its reply.

    `order` is only a label on the statement. The bank ignores a request whose
    `idempotency_key` it has already charged.
    """
    reply = _send_request("charge", order, None)
    keys = [call["value"]["key"] for call in _read_calls() if call["kind"] == "charged"]
    if idempotency_key is None or idempotency_key not in keys:
        payment = {"customer": customer, "cents": cents, "key": idempotency_key}
        _record_call("charged", order, payment, effect_label="charged")
    time.sleep(reply.get("reply_delay", 0))


def was_charged(order: str) -> bool:
    """Ask the bank whether it has taken a payment with this label."""
    return bool(_read_values(order, "charged"))


def read_call_log(file: Path) -> list[ServiceCall]:
    """Return the recorded calls in order, without a last line that is still being written."""
    *lines, _partial_line = file.read_text().split("\n")
    return [json.loads(line) for line in lines]


def _send_request(kind: str, url: str, timeout: float | None) -> Reply:
    replies = _read_config().get("replies", {}).get(url, [{}])
    reply = replies[min(len(_read_values(url, kind)), len(replies) - 1)]
    _record_call(kind, url)
    delay = reply.get("delay", 0.004)
    if timeout is not None and timeout < delay:
        time.sleep(max(timeout, 0))
        raise TimeoutError(f"{url} took over {timeout:g} s")
    # A real request yields at least twice: to connect, and to read the reply.
    time.sleep(delay / 2)
    time.sleep(delay / 2)
    if reply.get("refused"):
        raise ConnectionError(f"{url} refused the connection")
    return reply


def _compute(kind: str, text: str) -> None:
    _record_call(kind, text)
    burn(_read_config().get("costs", {}).get(text, 0))
    _record_call("computed", text)


def _read_config() -> ServiceConfig:
    config: ServiceConfig = json.loads(scratch(CONFIG_FILE).read_text())
    return config


def _read_calls() -> list[ServiceCall]:
    return read_call_log(scratch(CALL_LOG_FILE))


def _read_values(key: str, *kinds: str) -> list[Any]:
    return [call["value"] for call in _read_calls() if call["kind"] in kinds and call["key"] == key]


def _serialize_call(kind: str, key: str, value: Any) -> str:
    return json.dumps(ServiceCall(kind=kind, key=key, value=value, pid=os.getpid())) + "\n"


def _record_call(kind: str, key: str, value: Any = None, effect_label: str = "") -> None:
    with scratch(CALL_LOG_FILE).open("a") as file:
        file.write(_serialize_call(kind, key, value))
    if effect_label:
        effect(effect_label)
