"""The task's own 2 s timer raises a class of its own, under a 1 s limit."""

import time

import gevent
from celery import shared_task

from lab import effect


class TooSlow(Exception):
    pass


@shared_task(time_limit=1)
def fetch() -> None:
    try:
        with gevent.Timeout(2, TooSlow):
            time.sleep(3)
    except TooSlow:
        effect("used the cache")
    time.sleep(1)
    effect("page saved")
