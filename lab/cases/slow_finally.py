"""A 3 s wait with 2 s of cleanup in `finally`, under a 1 s limit."""

import time

from celery import shared_task

from lab import effect


@shared_task(time_limit=1)
def fetch() -> None:
    try:
        time.sleep(3)
    finally:
        time.sleep(2)
        effect("lock released")
