"""The time until a fresh worker's first result, from a notebook's second experiment on."""

import time
from collections.abc import Iterator
from functools import partial

import lab
from tools.benchmarks import tasks
from tools.benchmarks.timing import Measurement, measure_medians
from tools.harness.baseline_worker import LEAN_OPTIONS, BaselineWorker


def _time_lab_worker(pool: str) -> float:
    started_at = time.perf_counter()
    with lab.workers(tasks.__file__, worker=lab.Worker(pool, concurrency=2)) as session:
        session.task("do_nothing").delay().get()
        elapsed = time.perf_counter() - started_at
    return elapsed


def _time_baseline_worker(pool: str, options: tuple[str, ...]) -> float:
    started_at = time.perf_counter()
    with BaselineWorker(tasks.__file__, pool, options=options) as worker:
        worker.app.send_task("do_nothing").get(timeout=30, interval=0.005)
        return time.perf_counter() - started_at


def run_benchmark() -> Iterator[Measurement]:
    for pool, default_target in ("gevent", 10), ("prefork", 5):
        _time_lab_worker(pool)  # Starts the fork server.
        lab_seconds, default_seconds, lean_seconds = measure_medians(
            5,
            partial(_time_lab_worker, pool),
            partial(_time_baseline_worker, pool, ()),
            partial(_time_baseline_worker, pool, LEAN_OPTIONS),
        )
        for baseline_name, baseline_seconds, target in (
            ("celery worker", default_seconds, default_target),
            ("lean flags", lean_seconds, 2),
        ):
            name = f"First result on {pool}, against {baseline_name}"
            detail = f"{lab_seconds:.3f} s against {baseline_seconds:.2f} s"
            yield Measurement(name, detail, baseline_seconds / lab_seconds, "x", target)
