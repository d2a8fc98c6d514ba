"""The probe's effect on throughput, and the accuracy of its timestamps."""

import os
import signal
from collections.abc import Iterator
from typing import Any

import lab
from tools.benchmarks import tasks
from tools.benchmarks.timing import Measurement, measure_medians
from tools.harness.baseline_worker import BaselineWorker

TASK_COUNT = 5000


def _fill_queue(app: Any, worker_pid: int) -> list[Any]:
    """Fill the queue while the worker is stopped, so that the sender's speed does not count."""
    app.send_task("sleep_briefly").get(timeout=30, interval=0.01)
    os.kill(worker_pid, signal.SIGSTOP)
    results = [app.send_task("sleep_briefly") for _ in range(TASK_COUNT)]
    os.kill(worker_pid, signal.SIGCONT)
    return results


def _compute_tasks_per_second(results: list[Any]) -> float:
    end_times: list[float] = [result.get(timeout=60, interval=0.05) for result in reversed(results)]
    return (len(results) - 1) / (max(end_times) - min(end_times))


def _measure_probed_throughput() -> float:
    worker = lab.Worker("gevent", concurrency=100)
    with lab.workers(tasks.__file__, worker=worker, backend_latency=0, max_seconds=200) as session:
        results = _fill_queue(session.app, session.pid("worker"))
    return _compute_tasks_per_second(results)


def _measure_baseline_throughput() -> float:
    with BaselineWorker(tasks.__file__, "gevent", concurrency=100, latency_ms=0) as worker:
        return _compute_tasks_per_second(_fill_queue(worker.app, worker.process.pid))


def _measure_timestamp_error() -> Measurement:
    spreads = []
    for outcome in lab.run(f"{tasks.__file__}:record_effects", pool=["gevent", "prefork"]):
        pairs = zip(outcome.main.starts[0].effects, outcome.result, strict=True)
        offsets = [task_timestamp - effect.at for effect, task_timestamp in pairs]
        spreads.append(max(offsets) - min(offsets))
    name, detail = "Marks against the task's clock", "the widest spread over 50 marks"
    return Measurement(name, detail, max(spreads) * 1000, " ms", 10, at_most=True)


def run_benchmark() -> Iterator[Measurement]:
    probed, baseline = measure_medians(7, _measure_probed_throughput, _measure_baseline_throughput)
    detail = f"{probed:.0f} against {baseline:.0f} tasks a second"
    yield Measurement("Throughput with the probe", detail, 100 * probed / baseline, "%", 90)
    yield _measure_timestamp_error()
