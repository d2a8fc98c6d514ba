"""Run the essay's experiments concurrently, with at most one CPU-bound task for each core."""

import json
import os
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import lab
from lab.report import Outcome
from lab.runner.batch import MAX_CONCURRENT_RUNS
from tools.site.essay.experiments import FILE_NAME, Experiment


@contextmanager
def write_task_file(experiment: Experiment) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, FILE_NAME).resolve()
        path.write_text(experiment.source, "utf-8")
        yield path


def run_experiment(experiment: Experiment, **run_options: Any) -> Outcome:
    """Run `experiment` on a fresh worker. Its record has no trace of the temporary directory."""
    with write_task_file(experiment) as path:
        options = {"pool": experiment.worker, **run_options}
        report = lab.run(f"{path}:{experiment.task_name}", **options)
    return Outcome(json.loads(json.dumps(report[0].record).replace(f"{path.parent}/", "")))


class CoreScheduler:
    """Gives a run a core from its worker's start until its task has no CPU-bound work left."""

    def __init__(self, core_count: int | None = None) -> None:
        self._free_cores = threading.Semaphore(core_count or os.process_cpu_count() or 1)

    def run_experiment(self, experiment: Experiment, **run_options: Any) -> Outcome:
        """Block until a core is free and the run has ended. Call it from several threads."""
        task_sent: Future[None] = Future()

        def on_progress(completed_count: int, total_count: int) -> None:
            if not task_sent.done():
                task_sent.set_result(None)

        with ThreadPoolExecutor(1) as executor, self._free_cores:
            run = executor.submit(run_experiment, experiment, progress=on_progress, **run_options)
            futures: list[Future[Any]] = [task_sent, run]
            wait(futures, return_when="FIRST_COMPLETED")
            wait([run], experiment.cpu_seconds)
        return run.result()


@contextmanager
def create_executor() -> Iterator[ThreadPoolExecutor]:
    """Yield threads for `CoreScheduler.run_experiment`. An error cancels the queued runs."""
    executor = ThreadPoolExecutor(MAX_CONCURRENT_RUNS)
    try:
        yield executor
    finally:
        executor.shutdown(cancel_futures=True)
