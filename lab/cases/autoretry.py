"""A 3 s wait with `autoretry_for=(Exception,)`, under a 1 s limit."""

import time

from celery import shared_task

from lab import effect


@shared_task(time_limit=1, autoretry_for=(Exception,), max_retries=1, default_retry_delay=0.5)
def fetch() -> None:
    time.sleep(3)
    effect("page saved")
