"""A 3 s wait with `return` in its `finally`, under a 1 s limit."""

import time

from celery import shared_task


@shared_task(time_limit=1)
def fetch() -> str:
    page = "partial"
    try:
        time.sleep(3)
        page = "complete"
    finally:
        return page  # noqa: B012 - wrong on purpose: it discards the timeout
