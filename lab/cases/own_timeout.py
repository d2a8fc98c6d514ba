"""The task's own 0.3 s `gevent.Timeout` escapes, under a 1 s limit."""

import time

import gevent
from celery import shared_task

from lab import effect


@shared_task(time_limit=1)
def fetch() -> None:
    with gevent.Timeout(0.3):  # Wrong on purpose: the pool takes it for its own.
        time.sleep(3)
    effect("page saved")
