"""The time and memory needed to analyze and render a large run."""

import tracemalloc
from collections.abc import Iterator

import lab
from lab.model import RunRecord
from lab.report import Outcome
from tools.benchmarks import tasks
from tools.benchmarks.timing import Measurement, time_call

MAX_SVG_BYTES = 10**6


def record_tasks(task_count: int) -> RunRecord:
    worker = lab.Worker("gevent", concurrency=100)
    with lab.workers(tasks.__file__, worker=worker, backend_latency=0, max_seconds=200) as session:
        for _ in range(task_count):
            session.task("sleep_briefly").delay()
    return session.report[0].record


def _measure_rendering(label: str, record: RunRecord) -> Measurement:
    elapsed = time_call(lambda: Outcome(record).timeline()._repr_mimebundle_())
    tracemalloc.start()
    svg_bytes = len(Outcome(record).timeline().svg().encode())
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert svg_bytes < MAX_SVG_BYTES, f"The SVG of {label} has {svg_bytes} bytes."
    detail = f"SVG {svg_bytes / 1000:.0f} KB, memory {peak_bytes / 1e6:.0f} MB"
    return Measurement(f"Timeline of {label}", detail, elapsed, " s", 3, at_most=True)


def run_benchmark() -> Iterator[Measurement]:
    for task_count in 1000, 10_000:
        yield _measure_rendering(f"{task_count:,} tasks", record_tasks(task_count))
    report = lab.run(f"{tasks.__file__}:yield_repeatedly", args=[100_000])
    yield _measure_rendering("100,000 switches", report[0].record)
