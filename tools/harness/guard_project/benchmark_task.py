"""The tasks of the guard's benchmark."""

import time

from app import app, busy_wait, record_event


def sleep_briefly() -> float:
    """Return the worker's CPU time, which includes that of the guard's thread."""
    time.sleep(0.001)
    return time.process_time()


def compute_forever() -> None:
    record_event("start")
    try:
        busy_wait(600)
    finally:
        record_event("end")


app.task(sleep_briefly, name="sleep_briefly")
app.task(compute_forever, name="compute_forever")
