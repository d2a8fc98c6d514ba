"""`self.retry()` inside `except Exception`, which catches `Retry`."""

import time

from celery import Task, shared_task

from lab import effect


@shared_task(bind=True, time_limit=1)
def fetch(self: Task) -> None:
    try:
        time.sleep(0.2)
        if not self.request.retries:
            raise self.retry(countdown=1)
    except Exception:  # Wrong on purpose: Retry is an Exception.
        effect("handler ran")
    effect("page saved")
