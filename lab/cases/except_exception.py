"""A 3 s wait inside `except Exception`, under a 1 s limit."""

import time

from celery import shared_task

from lab import effect


@shared_task(time_limit=1)
def fetch() -> None:
    try:
        time.sleep(3)
    except Exception:
        effect("handler ran")
    effect("page saved")
