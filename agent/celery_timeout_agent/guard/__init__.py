"""Soft and hard time limits that hold on Celery's gevent pool.

    from celery_timeout_agent import guard
    guard.install(app)

A limit is raised where the task yields (`execution`), or at an iteration of a long-running loop in
application code (`loops`, and `regex` for the loop inside a regular expression). Library code
that is running is never interrupted. `deferral` names the places where a limit is postponed.
"""

import math
from collections.abc import Iterable
from typing import Any

from .. import __version__
from .bootstep import GuardStep
from .interrupts import HardTimeLimit, add_interrupt_listener

__all__ = ["HardTimeLimit", "__version__", "add_interrupt_listener", "install"]


def install(
    app: Any,
    *,
    grace: float = 1.0,
    protect: Iterable[str] = (),
    interruptible: Iterable[str] = (),
) -> None:
    """Enforce soft and hard limits in `app`'s gevent workers.

    Call this before the worker starts; the last call wins. A worker with another pool only logs
    the limits that its pool ignores.

    Args:
        app: The Celery app.
        grace: Seconds that a task has for cleanup after its hard limit.
        protect: Packages or modules whose loops are never interrupted. Overrides `interruptible`.
        interruptible: Installed packages whose loops are interrupted as the application's are.
    """
    if not isinstance(grace, (int, float)) or not 0 < grace < math.inf:
        raise ValueError(f"grace must be a positive number of seconds, not {grace!r}")
    app.time_limit_guard_settings = {
        "grace": grace,
        "protect": _parse_package_names("protect", protect),
        "interruptible": _parse_package_names("interruptible", interruptible),
    }
    app.time_limit_guard = True
    app.steps["consumer"].add(GuardStep)


def _parse_package_names(parameter: str, value: Iterable[str]) -> tuple[str, ...]:
    if isinstance(value, Iterable) and not isinstance(value, str):
        names = tuple(value)
        if all(isinstance(name, str) and _is_package_name(name) for name in names):
            return names
    raise TypeError(f"{parameter} takes import names, as in ['shop.ledger'], not {value!r}")


def _is_package_name(name: str) -> bool:
    return all(part.isidentifier() for part in name.removesuffix("*").removesuffix(".").split("."))
