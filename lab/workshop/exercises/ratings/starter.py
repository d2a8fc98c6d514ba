"""Two timers, one handler.

Symptom: `add_ratings` gives each rating 0.3 s, and the whole task 0.75 s. When
the review site is slow throughout, the task runs far past its limit and saves a
page with no ratings as a SUCCESS.

Goal: a rating that takes over 0.3 s is still skipped, as None. When the task's
own limit passes, it fails and saves nothing. Keep both times.

Deployment: one gevent worker.
"""

import gevent
from celery import Celery

from lab.workshop.services import download, save

app = Celery("catalogue")


def rating(sku: str) -> str | None:
    try:
        with gevent.Timeout(0.3):
            return download(f"https://reviews.example/{sku}")
    except gevent.Timeout:
        return None


@app.task(time_limit=0.75)
def add_ratings(page: str, skus: list[str]) -> None:
    save(page, [rating(sku) for sku in skus])
