"""3 s of CPU work under a 1 s limit."""

from celery import shared_task

from lab import burn, effect


@shared_task(time_limit=1)
def parse() -> None:
    burn(3)
    effect("row saved")
