"""The task waits for a 3 s greenlet, under a 1 s limit."""

import gevent
from celery import shared_task

from lab import effect


def download() -> None:
    gevent.sleep(3)
    effect("page saved")


@shared_task(time_limit=1)
def fetch() -> None:
    gevent.spawn(download).get()
