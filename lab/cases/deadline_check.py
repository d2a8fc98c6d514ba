"""3 s of short waits, in a task that checks a 1 s deadline of its own."""

import time

from celery import shared_task

from lab import effect


@shared_task
def fetch() -> str:
    deadline = time.monotonic() + 1
    for _ in range(30):
        if time.monotonic() > deadline:
            effect("progress saved")
            return "partial"
        time.sleep(0.1)
    return "complete"
