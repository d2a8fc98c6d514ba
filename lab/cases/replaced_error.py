"""A 3 s wait whose handler raises an error of its own, under a 1 s limit."""

import time

from celery import shared_task

from lab import effect


@shared_task(time_limit=1)
def fetch() -> None:
    try:
        time.sleep(3)
    except BaseException as error:  # Wrong on purpose: it disguises the timeout.
        raise ConnectionError("the site is down") from error
    effect("page saved")
