"""A bare `except:` around a 3 s wait, then 3 s more, under a 1 s limit."""

import time

from celery import shared_task

from lab import effect


def lookup() -> str:
    try:
        time.sleep(3)
        return "fresh"
    except:  # noqa: E722 - wrong on purpose: it catches the timeout too
        return "cached"


@shared_task(time_limit=1)
def fetch() -> None:
    lookup()
    time.sleep(3)
    effect("page saved")
