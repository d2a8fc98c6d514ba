"""A 3 s wait inside `except Exception`, then 1 s more, under a 1 s soft limit."""

import time

from celery import shared_task

from lab import effect


@shared_task(soft_time_limit=1)
def fetch() -> None:
    try:
        time.sleep(3)
    except Exception:  # Wrong on purpose: a soft limit is an Exception.
        effect("handler ran")
    time.sleep(1)
    effect("page saved")
