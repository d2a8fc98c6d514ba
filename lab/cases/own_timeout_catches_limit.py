"""`except Timeout` for the task's own 2 s timer, under a 1 s limit."""

import time

import gevent
from celery import shared_task

from lab import effect


@shared_task(time_limit=1)
def fetch() -> None:
    try:
        with gevent.Timeout(2):
            time.sleep(3)
    except gevent.Timeout:  # Wrong on purpose: Celery's timer has the same class.
        effect("used the cache")
    time.sleep(1)
    effect("page saved")
