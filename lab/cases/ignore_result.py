"""3 s of CPU work under a 1 s limit, with no result to store."""

from celery import shared_task

from lab import burn, effect


@shared_task(time_limit=1, ignore_result=True)
def parse() -> None:
    burn(3)
    effect("row saved")
