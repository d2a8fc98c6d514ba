"""The environment variables that keep requests to the lab's HTTP server away from a proxy."""

import os
import re
import sys
lazy from urllib import request

from celery_timeout_agent.task_helpers import PAGES_HOST, build_no_proxy_variables

_NETWORK_PATTERN = re.compile(r"(\d+(?:\.\d+){0,2})(?:\.\*)*(?:/(\d+))?")


def get_proxy_variables() -> dict[str, str]:
    """Return the variables to add to `os.environ`. Other hosts keep the proxy that they had."""
    variables = _read_macos_proxies() if sys.platform == "darwin" else {}
    return variables | build_no_proxy_variables(os.environ | variables)


def _read_macos_proxies() -> dict[str, str]:
    """Return the system's proxy settings as variables, unless variables already override them.

    Python ignores those settings once `no_proxy` is set, so they must be copied. `no_proxy` is
    set even without a proxy, because reading the settings can crash a forked process.
    """
    if request.getproxies_environment():
        return {}
    variables = {f"{scheme}_proxy": url for scheme, url in request.getproxies().items()}
    settings = request._get_proxy_settings()  # type: ignore[attr-defined]
    hosts = [_convert_exception(pattern) for pattern in settings.get("exceptions", ()) if pattern]
    if settings["exclude_simple"]:
        hosts.append("localhost")
    return variables | {"no_proxy": ",".join([*hosts, PAGES_HOST])}


def _convert_exception(pattern: str) -> str:
    """Convert macOS's `*.local` to `.local`, and `169.254/16` or `169.254.*` to CIDR notation."""
    if match := _NETWORK_PATTERN.fullmatch(pattern):
        octet_count = match[1].count(".") + 1
        return f"{match[1]}{'.0' * (4 - octet_count)}/{match[2] or 8 * octet_count}"
    return pattern.removeprefix("*")
