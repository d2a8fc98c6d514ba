"""A 3 s wait for a lock inside a C database driver, under a 1 s limit."""

import sqlite3

from celery import shared_task

from lab import effect, scratch


@shared_task(time_limit=1)
def store() -> None:
    other_writer = sqlite3.connect(scratch("pages.db"))
    other_writer.execute("BEGIN EXCLUSIVE")
    try:
        sqlite3.connect(scratch("pages.db"), timeout=3).execute("BEGIN EXCLUSIVE")
    except sqlite3.OperationalError:
        effect("gave up")
