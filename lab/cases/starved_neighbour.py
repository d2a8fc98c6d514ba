"""A 0.5 s wait under a 1 s limit, beside 3 s of another task's CPU work."""

import time

from celery import shared_task

from lab import burn, effect


@shared_task
def parse() -> None:
    burn(3)


@shared_task(time_limit=1)
def fetch() -> None:
    parse.delay()
    time.sleep(0.5)
    effect("page saved")
