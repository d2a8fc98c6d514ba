"""3 s of CPU work with `gevent.sleep(0.001)` every 20 ms, under a 1 s limit."""

import gevent
from celery import shared_task

from lab import burn, effect


@shared_task(time_limit=1)
def parse() -> None:
    for _ in range(150):
        burn(0.02)
        gevent.sleep(0.001)
    effect("row saved")
