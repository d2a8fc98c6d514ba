"""Run the core cases on a worker that has no probe."""

from contextlib import contextmanager

from lab import cases
from tools.harness.baseline_worker import BaselineWorker
from tools.harness.command import write_files

_MODULE = """
    import importlib, pathlib, time, traceback
    from celery import signals

    for module in {modules}:
        importlib.import_module(module)

    # Like the lab's workers, it imports the traceback formatter before a task fails.
    try:
        raise TimeoutError
    except TimeoutError:
        traceback.format_exc()

    @signals.task_prerun.connect
    def record_start(task_id, **_):
        pathlib.Path(task_id).write_text(repr(time.time()))
"""
# The CPU-bound case runs alone, because on gevent it would delay the others.
CASE_GROUPS = [[name for name in cases.CORE if name != "cpu-loop"], ["cpu-loop"]]


@contextmanager
def start_baseline_worker(directory, pool, latency_ms):
    modules = [f"lab.cases.{cases.find_case(name).file.stem}" for name in cases.CORE]
    write_files(directory, {"core_cases.py": _MODULE.format(modules=modules)})
    file = directory / "core_cases.py"
    with BaselineWorker(file, pool, concurrency=5, latency_ms=latency_ms) as worker:
        worker.wait_until_ready()
        yield worker


def send_case(worker, name):
    case = cases.find_case(name)
    return worker.app.send_task(f"lab.cases.{case.file.stem}.{case.task}")


def wait_for_result(worker, result):
    """Return the state, the exception's name, and the seconds to it on the worker's own clock."""
    value = result.get(timeout=60, interval=0.05, propagate=False)
    seconds = result.date_done.timestamp() - float((worker.directory / result.id).read_text())
    return result.state, type(value).__name__ if result.failed() else None, seconds
