"""The task waits for 3 s of work in a `ThreadPoolExecutor`, under a 1 s limit."""

import time
from concurrent.futures import ThreadPoolExecutor

from celery import shared_task

from lab import effect


def download() -> None:
    time.sleep(3)
    effect("page saved")


@shared_task(time_limit=1)
def fetch() -> None:
    with ThreadPoolExecutor() as threads:
        threads.submit(download).result()
