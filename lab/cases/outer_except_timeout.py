"""`except Timeout` in the task and a bare `except:` below it, under a 1 s limit."""

import time

import gevent
from celery import shared_task

from lab import effect


def lookup() -> str:
    try:
        time.sleep(3)
        return "fresh"
    except:  # noqa: E722 - wrong on purpose: the nearest handler wins
        return "cached"


@shared_task(time_limit=1)
def fetch() -> None:
    try:
        lookup()
        time.sleep(2)
        effect("page saved")
    except gevent.Timeout:
        effect("timeout noticed")
        raise
