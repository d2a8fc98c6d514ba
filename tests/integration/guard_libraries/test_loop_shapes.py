"""An interrupted loop unwinds `with` and `finally`, whatever bytecode its Python compiles it to."""

import sys
from contextlib import contextmanager

import pytest

from tests.integration.guard_libraries.loop_shapes import LOOP_SHAPES, build_module_source
from tests.integration.guard_libraries.support import HARD_TIMEOUT, OUTCOME_BY_OPTION
from tools.harness.environments import get_interpreter
from tools.harness.guard_worker import GuardWorker

LIMIT_SECONDS = 0.01
GRACE_SECONDS = 0.6


@contextmanager
def start_worker(tmp_path, loop_sources, python):
    tasks_file = tmp_path / "loop_tasks.py"
    tasks_file.write_text(build_module_source(loop_sources))
    project_directory = tmp_path / "project"
    project_directory.mkdir()
    with GuardWorker(
        tasks_file,
        project_directory,
        python=python,
        latency_ms=0,
        guard_options={"grace": GRACE_SECONDS},
    ) as worker:
        yield worker


def check_every_shape(tmp_path, python, option):
    loop_sources = {name: shape.source for name, shape in LOOP_SHAPES.items()}
    with start_worker(tmp_path, loop_sources, python) as worker:
        tasks = {name: worker.send_task(name, **{option: LIMIT_SECONDS}) for name in LOOP_SHAPES}
        actual = {}
        for name, task in tasks.items():
            print(f"Waiting for {name}")  # Names the loop that never stops.
            actual[name] = task.wait_for_result().outcome, *task.labels
        cpu_seconds = {
            name: task.measure_cpu_seconds("start", "with") for name, task in tasks.items()
        }
    assert actual == {
        name: (OUTCOME_BY_OPTION[option], "start", *shape.inner_labels, "finally", "with")
        for name, shape in LOOP_SHAPES.items()
    }
    # Only cleanup may run for the grace before it is interrupted.
    late_names = {name for name, seconds in cpu_seconds.items() if seconds > GRACE_SECONDS - 0.1}
    assert late_names <= {"in_finally", "in_finally_after_error"}


@pytest.mark.parametrize(
    "option", ["time_limit", pytest.param("soft_time_limit", marks=pytest.mark.slow)]
)
def test_every_shape_unwinds(tmp_path, option):
    check_every_shape(tmp_path, sys.executable, option)


@pytest.mark.slow
@pytest.mark.parametrize(
    "environment", ["python-3.12", "python-3.13", pytest.param("celery-5.6", id="python-3.14")]
)
def test_every_shape_unwinds_on_older_python(tmp_path, environment):
    check_every_shape(tmp_path, get_interpreter(environment), "time_limit")


@pytest.mark.slow
def test_python_3_11_completes_loop_and_then_fails_task(tmp_path):
    loop_sources = {
        "finite_loop": "busy_wait(0.3)\nrecord_event('completed')",
        "yielding_loop": "import time\nwhile True:\n    busy_wait(0.02)\n    time.sleep(0.001)",
    }
    with start_worker(tmp_path, loop_sources, get_interpreter("celery-5.2")) as worker:
        task = worker.run_task("finite_loop", time_limit=LIMIT_SECONDS)
        assert (task.outcome, task.labels) == (
            HARD_TIMEOUT,
            ["start", "completed", "finally", "with"],
        )
        for option, outcome in OUTCOME_BY_OPTION.items():
            task = worker.run_task("yielding_loop", **{option: LIMIT_SECONDS})
            assert (task.outcome, task.labels) == (outcome, ["start", "finally", "with"])
