"""Give your timer an exception of its own.

Celery's limit is a `gevent.Timeout` too, so the handler took it for a slow
rating. With a class of its own, your timer cannot be confused with Celery's in
either direction. Comparing the caught timeout with your own timer, and
re-raising any other, works as well.
"""

import gevent
from celery import Celery

from lab.workshop.services import download, save

app = Celery("catalogue")


class TooSlow(Exception):
    pass


def rating(sku: str) -> str | None:
    try:
        with gevent.Timeout(0.3, TooSlow):
            return download(f"https://reviews.example/{sku}")
    except TooSlow:
        return None


@app.task(time_limit=0.75)
def add_ratings(page: str, skus: list[str]) -> None:
    save(page, [rating(sku) for sku in skus])
