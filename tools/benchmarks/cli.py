"""Cold-start times of `celery-lab demo`, `celery-lab --help` and `import lab`."""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from lab import cases
from tools.benchmarks.timing import Measurement, measure_medians, time_call, time_command
from tools.harness.baseline_worker import BaselineWorker
from tools.harness.command import EXECUTABLE


def _run_core_cases_serially(directory: str) -> None:
    """Run the demo's ten runs one after another, on two baseline workers with the lean flags."""
    core_cases = map(cases.find_case, cases.CORE)
    task_names = {f"lab.cases.{case.file.stem}": case.task for case in core_cases}
    file = Path(directory, "core.py")
    file.write_text(f"import {', '.join(task_names)}\n")
    with ExitStack() as stack:
        workers = [
            stack.enter_context(BaselineWorker(file, pool)) for pool in ("gevent", "prefork")
        ]
        for worker in workers:
            for module, task_name in task_names.items():
                result = worker.app.send_task(f"{module}.{task_name}")
                result.get(timeout=30, interval=0.005, propagate=False)


def _measure_demo() -> Measurement:
    with tempfile.TemporaryDirectory() as directory:
        demo_seconds, baseline_seconds = measure_medians(
            3,
            partial(time_command, EXECUTABLE, "demo", cwd=directory),
            partial(time_call, partial(_run_core_cases_serially, directory)),
        )
    detail = f"{demo_seconds:.1f} s against {baseline_seconds:.1f} s"
    speedup = baseline_seconds / demo_seconds
    return Measurement("celery-lab demo, against ten serial runs", detail, speedup, "x", 3)


def run_benchmark() -> Iterator[Measurement]:
    yield _measure_demo()
    interpreter_seconds, help_seconds, import_seconds = measure_medians(
        15,
        partial(time_command, sys.executable, "-c", "pass"),
        partial(time_command, EXECUTABLE, "--help"),
        partial(time_command, sys.executable, "-c", "import lab"),
    )
    detail = f"python -c pass takes {interpreter_seconds:.3f} s"
    target = 5 * interpreter_seconds + 0.1
    yield Measurement("celery-lab --help", detail, help_seconds, " s", target, at_most=True)
    yield Measurement("import lab", detail, import_seconds, " s", target, at_most=True)
