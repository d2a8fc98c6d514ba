"""Both ways to import the guard on a plain worker, and an app's own guard under the probe."""

import pytest

import lab
from tools.harness.baseline_worker import BaselineWorker
from tools.harness.guard_worker import WAIT_TIMEOUT_SECONDS

# What identifies a copy of the single-file guard: the exception and the bootstep in one module.
OLD_GUARD_SOURCE = """
from celery import bootsteps

class HardTimeLimit(BaseException): ...

class _GuardStep(bootsteps.Step): ...

def install(app, grace):
    app.steps["consumer"].add(_GuardStep)
"""
APP_SOURCE = """
import sys
import time

from celery import Celery
from celery.exceptions import SoftTimeLimitExceeded

{import_statement}

app = Celery("shop")
guard.install(app, grace=600)


@app.task(name="describe_imports")
def describe_imports():
    return guard.__name__, sorted({{"celery_timeout_agent", "lab"}} & set(sys.modules))


@app.task(name="loop_forever")
def loop_forever():
    while True:
        pass


@app.task(soft_time_limit=0.5, time_limit=1.5)
def ignore_soft_limit():
    try:
        time.sleep(300)
    except SoftTimeLimitExceeded:
        time.sleep(300)
"""


def write_project(directory, import_statement="from celery_timeout_agent import guard"):
    app_file = directory / "shop.py"
    app_file.write_text(APP_SOURCE.format(import_statement=import_statement))
    return app_file


@pytest.mark.parametrize(
    ("import_statement", "expected_module", "expected_packages"),
    [
        (
            "from celery_timeout_agent import guard",
            "celery_timeout_agent.guard",
            ["celery_timeout_agent"],
        ),
        ("from lab import guard", "celery_timeout_agent.guard", ["celery_timeout_agent", "lab"]),
    ],
    ids=["agent", "lab"],
)
def test_imported_guard_stops_cpu_loop(
    tmp_path, import_statement, expected_module, expected_packages
):
    with BaselineWorker(write_project(tmp_path, import_statement), "gevent") as worker:
        wait_options = {"timeout": WAIT_TIMEOUT_SECONDS, "interval": 0.02, "propagate": False}
        imports = worker.app.send_task("describe_imports").get(**wait_options)
        error = worker.app.send_task("loop_forever", time_limit=0.2).get(**wait_options)
        assert imports == [expected_module, expected_packages]
        assert type(error).__name__ == "TimeLimitExceeded"
        assert "in loop_forever" in worker.log.partition("exceeded its hard time limit")[2]


def test_lab_records_interrupts_of_guard_that_app_installs(tmp_path):
    outcome = lab.run(f"{write_project(tmp_path)}:ignore_soft_limit", max_seconds=60)[0]
    (attempt,) = outcome.main.starts
    assert outcome.workers[0].guarded
    assert [(interrupt.role, interrupt.exception) for interrupt in attempt.interrupts] == [
        ("soft", "SoftTimeLimitExceeded"),
        ("hard", "HardTimeLimit"),
    ]
    assert attempt.stack_at_limit[0].function == "ignore_soft_limit"
    assert (outcome.states, outcome.exception) == (["FAILURE"], "TimeLimitExceeded")


def test_lab_rejects_copy_of_single_file_guard(tmp_path):
    (tmp_path / "guard.py").write_text(OLD_GUARD_SOURCE)
    with pytest.raises(lab.LabError) as error:
        lab.run(f"{write_project(tmp_path, 'import guard')}:ignore_soft_limit")
    assert f"{tmp_path / 'guard.py'} is a copy of the old single-file guard" in str(error.value)
    assert "pip install ./agent" in str(error.value)
