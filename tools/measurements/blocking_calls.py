"""Calls that a task might spend its time in, by their titles in the table."""

import hashlib
import logging
import os
import re
import subprocess
import threading
import time
from collections.abc import Callable
from pathlib import Path

import gevent
import requests

from lab import burn, page_url
from tools.measurements import workloads

_logger = logging.getLogger(__name__)


def _hash_password() -> None:
    hashlib.pbkdf2_hmac("sha256", b"password", b"salt", 50_000)


def _burn_before(seconds: float, function: Callable[[], object]) -> Callable[[], None]:
    """Return a step that uses the CPU for `seconds`, then calls `function`."""

    def run_step() -> None:
        burn(seconds)
        function()

    return run_step


STEPS: dict[str, Callable[[], object]] = {
    "`time.sleep(0.1)`": lambda: time.sleep(0.1),
    "`requests.get(...)` to a slow server": lambda: requests.get(page_url(delay=0.1)),
    "`threading.Event().wait(0.1)`": lambda: threading.Event().wait(0.1),
    "`subprocess.run(...)`": lambda: subprocess.run(["sleep", "0.1"]),
    "A hash in gevent's thread pool": lambda: gevent.get_hub().threadpool.apply(_hash_password),
    "A Python loop": lambda: burn(0.1),
    "A backtracking regular expression": lambda: re.match(r"(a+)+$", "a" * 19 + "!"),
    "`hashlib.pbkdf2_hmac(...)`, which releases the GIL": _hash_password,
    "SQLite waiting for a lock": lambda: workloads.wait_for_sqlite_lock(0.1),
    "`os.system(...)`": lambda: os.system("sleep 0.1"),
    "Reading a file": lambda: Path(__file__).read_bytes(),
    "100 ms of CPU, then a log line": _burn_before(0.1, lambda: _logger.warning("progress")),
    "1 ms of CPU, then `gevent.sleep(0)`": _burn_before(0.001, lambda: gevent.sleep(0)),
    "100 ms of CPU, then `gevent.sleep(0)`": _burn_before(0.1, lambda: gevent.sleep(0)),
    "100 ms of CPU, then `gevent.sleep(0.001)`": _burn_before(0.1, lambda: gevent.sleep(0.001)),
}
