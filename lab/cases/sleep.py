"""A 3 s wait under a 1 s limit."""

import time

from celery import shared_task

from lab import effect


@shared_task(time_limit=1)
def fetch() -> None:
    time.sleep(3)
    effect("page saved")
