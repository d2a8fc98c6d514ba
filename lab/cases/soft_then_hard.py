"""A 1 s soft limit with a handler that saves progress, and a 2 s hard limit."""

import time

from celery import shared_task
from celery.exceptions import SoftTimeLimitExceeded

from lab import effect


@shared_task(soft_time_limit=1, time_limit=2)
def fetch() -> None:
    try:
        time.sleep(3)
        effect("page saved")
    except SoftTimeLimitExceeded:
        effect("progress saved")
