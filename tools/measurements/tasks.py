"""The tasks that are measured. Only workers import this."""

import time
from typing import Any

from celery import shared_task

from lab import effect, scratch
from tools.measurements.blocking_calls import STEPS
from tools.measurements.except_clauses import call_in_all_handlers
from tools.measurements.workloads import WORKLOADS


@shared_task
def run_workload(name: str, seconds: float) -> None:
    WORKLOADS[name](seconds)
    effect("finished")


@shared_task
def repeat_step(title: str, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        STEPS[title]()


@shared_task(bind=True)
def sleep_in_handlers(self: Any, seconds: float) -> None:
    """Sleep inside every handler. A scratch file named after the task id marks the entry."""

    def sleep() -> None:
        scratch(self.request.id).touch()
        time.sleep(seconds)

    call_in_all_handlers(sleep)


@shared_task(bind=True)
def retry_in_handlers(self: Any) -> None:
    if not self.request.retries:
        call_in_all_handlers(lambda: self.retry(countdown=0))
