"""Substitutes for real work, for use inside tasks. They need only the standard library."""

import logging
import os
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlencode

PAGES_URL_VARIABLE = "LAB_PAGES_URL"
SCRATCH_VARIABLE = "LAB_SCRATCH"
PAGES_HOST = "127.0.0.1"


def burn(seconds: float) -> None:
    """Keep the CPU busy in Python for `seconds`, without yielding.

    It runs to a deadline, so it takes as long on a slow machine as on a fast one.
    """
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        pass


def effect(label: str) -> None:
    """Mark a side effect, such as a saved row, on the running task's timeline.

    It never yields. On a worker that the lab did not start, it logs the label.
    """
    probe = sys.modules.get("_lab_agent.probe.attempts")
    if probe:
        probe.record_effect(str(label))
    else:
        logging.getLogger("lab").info("effect: %s", label)


def page_url(text: str = "page", *, delay: float = 0, drip: float = 0, repeat: int = 1) -> str:
    """Return the address of a page on the lab's local HTTP server, for real I/O to wait on.

    If an HTTP proxy is configured, it adds that server's host to `no_proxy`.

    Args:
        text: The page's body.
        delay: Seconds before the server sends the headers.
        drip: Seconds over which it spreads the body, in a piece every 0.1 s.
        repeat: How many times the body holds `text`, up to 10 MB in all.
    """
    base_url = _get_variable(PAGES_URL_VARIABLE, "page_url")
    # The application may have set the proxy variables since the worker started, as dotenv does.
    os.environ.update(build_no_proxy_variables(os.environ))
    return build_page_url(base_url, text, delay, drip, repeat)


def build_page_url(base_url: str, text: str, delay: float, drip: float, repeat: int) -> str:
    """Return the URL of a page on the server at `base_url`. Default parameters are omitted."""
    parameters = [("delay", delay, 0), ("drip", drip, 0), ("repeat", repeat, 1)]
    overrides = {name: value for name, value, default in parameters if value != default}
    return f"{base_url}/?{urlencode({'text': text, **overrides})}"


def build_no_proxy_variables(environment: Mapping[str, str]) -> dict[str, str]:
    """Return `no_proxy` and `NO_PROXY` with `PAGES_HOST` added, if `environment` has a proxy."""
    if not any(name.lower() in ("http_proxy", "all_proxy") for name in environment):
        return {}
    variables = {}
    # Clients differ in which spelling they prefer, and fall back to the other.
    for name in "no_proxy", "NO_PROXY":
        hosts = environment.get(name) or environment.get(name.swapcase(), "")
        # "*" matches every host only as the whole value.
        is_exempt = hosts == "*" or PAGES_HOST in hosts.split(",")
        variables[name] = hosts if is_exempt else f"{hosts},{PAGES_HOST}".lstrip(",")
    return variables


def scratch(name: str) -> Path:
    """Return a path that the workers of one run share. It is deleted when the run ends."""
    return Path(_get_variable(SCRATCH_VARIABLE, "scratch"), name)


def _get_variable(variable: str, function_name: str) -> str:
    if variable not in os.environ:
        raise RuntimeError(f"{function_name}() needs a running lab: call it inside a task.")
    return os.environ[variable]
