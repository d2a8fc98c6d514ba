"""Nested exception handlers, each of which records an effect when it runs."""

from collections.abc import Callable

import gevent
from celery.exceptions import SoftTimeLimitExceeded, TimeLimitExceeded

from lab import effect

CLAUSES: dict[str, type[BaseException]] = {
    "except TimeLimitExceeded": TimeLimitExceeded,
    "except TimeoutError": TimeoutError,
    "except SoftTimeLimitExceeded": SoftTimeLimitExceeded,
    "except Exception": Exception,
    "except gevent.Timeout": gevent.Timeout,
    "except SystemExit": SystemExit,
    "except BaseException": BaseException,
}


def _call_in_clauses(clauses: list[str], function: Callable[[], object]) -> None:
    if not clauses:
        function()
        return
    try:
        _call_in_clauses(clauses[1:], function)
    except CLAUSES[clauses[0]]:
        effect(clauses[0])
        raise


def call_in_all_handlers(function: Callable[[], object]) -> None:
    """Call `function` inside every handler. All re-raise, so its exception reaches each one."""
    try:
        _call_in_clauses(list(CLAUSES), function)
    except:
        effect("except")
        raise
    finally:
        effect("finally")
