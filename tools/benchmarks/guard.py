"""The guard's CPU cost per short task, and how late it stops a loop, on plain gevent workers."""

import math
import random
import signal
import statistics
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tools.benchmarks.timing import Measurement
from tools.harness.guard_worker import TEMPLATE_DIRECTORY, GuardWorker

# Two identical workers differ in speed by their memory layout, so several pairs are compared.
WORKER_PAIR_COUNT = 12
ROUNDS_PER_PAIR = 30
TASKS_PER_ROUND = 30
MAX_OVERHEAD_PERCENT = 2
LOOP_COUNT = 40
MAX_LATENESS_MS = 100


def run_benchmark() -> Iterator[Measurement]:
    # By default each task creates a result backend, whose cost hides part of the guard's.
    yield _measure_overhead("default settings", {})
    yield _measure_overhead("shared result backend", {"result_backend_thread_safe": True})
    yield _measure_loop_lateness()


def _measure_overhead(label: str, celery_config: dict[str, bool]) -> Measurement:
    ratios, unguarded_seconds = zip(
        *(_compare_worker_pair(celery_config) for _ in range(WORKER_PAIR_COUNT)), strict=True
    )
    standard_error = statistics.stdev(ratios) / math.sqrt(WORKER_PAIR_COUNT)
    return Measurement(
        f"CPU time that the guard adds to a short task, {label}",
        f"standard error {standard_error:.1%}, "
        f"{1000 * statistics.mean(unguarded_seconds):.2f} ms per unguarded task",
        100 * (statistics.mean(ratios) - 1),
        "%",
        MAX_OVERHEAD_PERCENT,
        at_most=True,
    )


def _compare_worker_pair(celery_config: dict[str, bool]) -> tuple[float, float]:
    """Return the median ratio of guarded to unguarded CPU time, and the latter in seconds."""
    with (
        _start_worker(celery_config, guarded=True) as guarded,
        _start_worker(celery_config, guarded=False) as unguarded,
    ):
        samples: dict[GuardWorker, list[float]] = {guarded: [], unguarded: []}
        for worker in samples:
            _measure_cpu_seconds_per_task(worker)  # Opens the connections.
        for index in range(ROUNDS_PER_PAIR):
            # The order alternates, so that neither worker always runs first.
            for worker in (unguarded, guarded) if index % 2 else (guarded, unguarded):
                samples[worker].append(_measure_cpu_seconds_per_task(worker))
    ratios = [first / second for first, second in zip(*samples.values(), strict=True)]
    return statistics.median(ratios), statistics.median(samples[unguarded])


def _measure_cpu_seconds_per_task(worker: GuardWorker) -> float:
    """The worker is paused during the sends, so that every round starts with a full queue."""
    cpu_time_before: float = worker.run_task("sleep_briefly").result
    worker.process.send_signal(signal.SIGSTOP)
    tasks = [
        worker.send_task("sleep_briefly", soft_time_limit=50, time_limit=60)
        for _ in range(TASKS_PER_ROUND)
    ]
    worker.process.send_signal(signal.SIGCONT)
    cpu_time_after: float = max(task.wait_for_result().result for task in reversed(tasks))
    return (cpu_time_after - cpu_time_before) / TASKS_PER_ROUND


def _measure_loop_lateness() -> Measurement:
    generator = random.Random(0)
    lateness_ms = []
    with _start_worker({}, guarded=True) as worker:
        for index in range(LOOP_COUNT):
            # The limits vary, so that they are not in phase with a periodic check in the guard.
            limit = generator.uniform(0.05, 0.2)
            option = "time_limit" if index % 2 else "soft_time_limit"
            start, end = worker.read_events(
                worker.run_task("compute_forever", **{option: limit}).id
            )
            lateness_ms.append(1000 * (end.at - start.at - limit))
    return Measurement(
        "Longest time that a CPU loop ran past its limit",
        f"median {statistics.median(lateness_ms):.0f} ms in {LOOP_COUNT} loops",
        max(lateness_ms),
        " ms",
        MAX_LATENESS_MS,
        at_most=True,
    )


@contextmanager
def _start_worker(celery_config: dict[str, bool], *, guarded: bool) -> Iterator[GuardWorker]:
    tasks_file = TEMPLATE_DIRECTORY / "benchmark_task.py"
    with (
        tempfile.TemporaryDirectory() as directory,
        GuardWorker(
            tasks_file,
            Path(directory),
            concurrency=100,
            latency_ms=0,
            guarded=guarded,
            celery_config=celery_config,
        ) as worker,
    ):
        yield worker
