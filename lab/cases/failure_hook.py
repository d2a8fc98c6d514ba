"""A 3 s wait under a 1 s limit, in a task with an `on_failure` hook."""

import time

from celery import Task, shared_task

from lab import effect


class Alerting(Task):
    def on_failure(self, *details: object) -> None:
        effect("alert sent")


@shared_task(base=Alerting, time_limit=1)
def fetch() -> None:
    time.sleep(3)
    effect("page saved")
