"""`suppress(BaseException)` around a 3 s wait, then 2 s more, under a 1 s limit."""

import contextlib
import time

from celery import shared_task

from lab import effect


@shared_task(time_limit=1)
def fetch() -> None:
    with contextlib.suppress(BaseException):  # Wrong on purpose: a bare except in disguise.
        time.sleep(3)
    time.sleep(2)
    effect("page saved")
