"""A regular expression that backtracks for seconds, under a 1 s limit."""

import re

from celery import shared_task

from lab import effect


@shared_task(time_limit=1)
def parse() -> None:
    re.fullmatch(r"(a+)+", "a" * 26 + "!")
    effect("row saved")
