"""`celery-lab doctor`."""

import os
from collections.abc import Callable
from functools import partial
lazy import platform
lazy from urllib import request

import click

from lab.cli import exit_codes, output
from lab.errors import LabError
from lab.version import VERSION
lazy from lab import api
lazy from lab.runner.config import POOLS
lazy from lab.runner.page_url import page_url
lazy from lab.runner.runtime import get_runtime
lazy from lab.runner.services.redis_server import find_redis_executable
lazy from lab.runner.services.redis_url import URL_VARIABLE, RedisUrl

_HTTP_TIMEOUT_SECONDS = 10


@click.command("doctor")
def check_installation() -> int:
    """Check that Redis, the HTTP server and a worker on each pool work here."""
    print(f"ok      celery-timeout-lab {VERSION}")
    print(
        f"ok      Python {platform.python_version()} on {platform.system()}, {os.cpu_count()} cores"
    )
    checks: dict[str, Callable[[], str]] = {"Redis": _check_redis, "HTTP server": _check_http}
    checks.update({f"{pool} pool": partial(_check_pool, pool) for pool in POOLS})
    status = exit_codes.OK
    with output.ProgressBar("Checking") as progress_bar:
        for index, (name, run_check) in enumerate(checks.items()):
            progress_bar.update(index, len(checks))
            try:
                progress_bar.print_line(f"ok      {name}: {run_check()}")
            except LabError as error:
                progress_bar.print_line(f"FAILED  {name}: {error}")
                status = exit_codes.BAD_INPUT
                if run_check is _check_redis:
                    break
    return status


def _check_redis() -> str:
    server = get_runtime().get_redis_server()
    server.check_health()
    if server.is_private:
        return f"{server.description} (private, from {find_redis_executable()})"
    url = RedisUrl(server.url)
    upstream = url.get_upstream()
    transport = "with TLS" if "tls" in upstream else "without TLS"
    return (
        f"{server.description} ({URL_VARIABLE}) at {url.address}, {transport}. "
        f"The user '{upstream.get('username', 'default')}' has every permission that is needed."
    )


def _check_http() -> str:
    try:
        request.urlopen(page_url(), timeout=_HTTP_TIMEOUT_SECONDS).close()
    except OSError as error:
        raise LabError(f"a request to page_url() failed: {error}") from None
    has_proxy = request.getproxies().keys() & {"http", "all"}
    return "page_url() responds" + (", and bypasses your proxy" if has_proxy else "")


def _check_pool(pool: str) -> str:
    outcome = api.run("quick", pool=pool)[0]
    if outcome.state != "SUCCESS":
        raise LabError(f"a task that should succeed ended as {outcome.state}. {outcome.reason}")
    method = outcome.environment.get("replaced_start_method")
    suffix = f", with the start method fork instead of {method}" if method else ""
    return f"a worker on Celery {outcome.environment['celery']} ran a task{suffix}"
