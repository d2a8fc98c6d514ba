"""3 s of CPU work with `gevent.sleep(0)` every 0.2 s, under a 1 s limit."""

import gevent
from celery import shared_task

from lab import burn, effect


@shared_task(time_limit=1)
def parse() -> None:
    for _ in range(15):
        burn(0.2)
        gevent.sleep(0)
    effect("row saved")
