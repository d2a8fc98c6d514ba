"""The benchmarks' tasks. The lab and the baseline worker load this same file."""

import time
from collections.abc import Callable
from types import FunctionType

import gevent
from celery import shared_task

from lab import effect


@shared_task(name="do_nothing")
def do_nothing() -> None:
    pass


@shared_task(name="sleep_briefly", time_limit=60)
def sleep_briefly() -> float:
    time.sleep(0.01)
    return time.monotonic()


@shared_task(name="yield_repeatedly")
def yield_repeatedly(count: int) -> None:
    for _ in range(count):
        gevent.sleep(0)


@shared_task(name="record_effects")
def record_effects() -> list[float]:
    timestamps = []
    for _ in range(50):
        timestamps.append(time.monotonic())
        effect("mark")
        time.sleep(0.02)
    return timestamps


def sum_squares(count: int) -> int:
    total = 0
    for index in range(count):
        if index % 3:
            total += index * index
    return total


@shared_task(name="time_recorded_loop")
def time_recorded_loop() -> dict[str, list[float]]:
    """Alternate `sum_squares` with a copy whose file name makes it library code."""
    code = sum_squares.__code__.replace(co_filename="/site-packages/copy.py")
    copy: Callable[[int], int] = FunctionType(code, globals())
    functions = {"recorded": sum_squares, "unrecorded": copy}
    seconds: dict[str, list[float]] = {name: [] for name in functions}
    for _ in range(15):
        for name, function in functions.items():
            started_at = time.thread_time()
            function(10**6)
            seconds[name].append(time.thread_time() - started_at)
    return seconds
