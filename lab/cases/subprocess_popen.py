"""`Popen(...).wait()` for a 3 s command, under a 1 s limit."""

import subprocess

from celery import shared_task

from lab import effect


@shared_task(time_limit=1)
def convert() -> None:
    subprocess.Popen(["sleep", "3"]).wait()  # Wrong on purpose: nothing stops the command.
    effect("file converted")
