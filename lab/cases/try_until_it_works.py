"""A loop that tries a 2 s wait again after any exception, under a 1 s limit."""

import time

from celery import shared_task

from lab import effect


@shared_task(time_limit=1)
def fetch() -> None:
    while True:
        try:
            time.sleep(2)
            break
        except BaseException:  # Wrong on purpose: the timeout counts as one more failure.
            effect("trying again")
    effect("page saved")
