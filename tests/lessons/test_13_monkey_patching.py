import subprocess
import sys
from contextlib import ExitStack

import pytest

import lab
from lab.polling import wait_until
from tests.lessons.core_pool import ALL_CORES
from tests.lessons.helpers import assert_clean, assert_duration, read_cell
from tools.harness.baseline_worker import LEAN_OPTIONS, BaselineWorker

pytestmark = pytest.mark.slow

POOL_WARNING = "The worker_pool setting shouldn't be used"
LATE_PATCH = "from gevent import monkey; monkey.patch_all()\n"
APP = "import celery\napp = celery.Celery()\n"
POOL_SETTING = "app.conf.worker_pool = 'gevent'\n"
TASK = "@app.task(name='quick')\ndef quick(): pass\n"
COMMAND = "-m", "celery", "-A", "baseline_app", "worker"
SCRIPT = "-c", "import sys, baseline_app; baseline_app.app.worker_main(sys.argv[1:])", "worker"


def make_baseline_worker(file, source, *arguments):
    """Return a worker with its own import order. The lab's fork server imports Celery first."""
    file.write_text(source)
    worker = BaselineWorker(file, "gevent")
    worker.argv = [sys.executable, *arguments, "--concurrency=8", "--loglevel=INFO", *LEAN_OPTIONS]
    return worker


def test_unpatched_worker_never_starts_the_task(lesson):
    unpatched, patched = lesson["missing"].report
    assert lesson["missing"].answers == ["It never starts"]
    assert unpatched.attempts[0].received_at is not None
    assert (unpatched.main.starts, unpatched.states) == ([], [])
    assert (patched.exception, patched.effects) == ("TimeLimitExceeded", [])
    assert POOL_WARNING in lesson["missing-log"].text
    assert POOL_WARNING not in patched.log
    source = lesson["source-main"].text
    assert source.index("maybe_patch_concurrency()") < source.index("from celery.bin")


def test_patching_in_the_tasks_module_is_too_late(lesson):
    assert lesson["late"].answers == ["It never starts"]
    assert lesson["late"].report[0].workers[0].pid
    assert lesson["script"].text.strip().splitlines() == [
        "time.sleep was interrupted",
        "the copied sleep ran to its end",
    ]
    assert "_selectf = __select__.select" in lesson["source-select"].text


def test_startup_check_stops_only_the_unpatched_worker(lesson):
    run = lesson["checked"].report
    assert "Not patched" in lesson["refused"].text
    assert (run.exception, run.effects) == ("TimeLimitExceeded", [])
    assert_clean(run)


def test_c_driver_blocks_the_loop(lesson):
    run = lesson["bypassed"].report
    assert lesson["bypassed"].answers == ["About 3 s"]
    assert run.kinds == {"loop-blocked", "finished-but-failed"}
    assert "CREATE TABLE" in run.findings[0].source


def test_driver_timeout_blocks_and_a_thread_outlives_the_limit(lesson):
    timeout, thread = lesson["fixes"].report
    assert (timeout.state, timeout.kinds) == ("SUCCESS", {"loop-blocked"})
    assert (thread.exception, thread.kinds) == ("TimeLimitExceeded", {"outlived-limit"})
    assert_duration(thread.body_ran, thread, maximum=1.5)
    assert thread.main.starts[0].effects[0].at >= 3


def test_thread_with_a_driver_timeout_is_clean_and_prefork_kills_the_call(define_tasks):
    save = define_tasks(read_cell(13, "driver"))
    _, both = define_tasks(read_cell(13, "driver-fixes", {"[3]": "[0.5]"}))
    run = lab.run(both)
    assert run.effects == ["driver gave up"]
    assert_clean(run)
    run = lab.run(save, pool="prefork")
    assert run.main.starts[0].died
    assert_duration(run.body_ran, run, maximum=1.5)


@pytest.mark.cores(ALL_CORES)
def test_only_the_pool_option_patches_a_baseline_worker(tmp_path):
    launch_commands = {
        "setting": (APP + POOL_SETTING, *COMMAND),
        "late": (LATE_PATCH + APP + POOL_SETTING, *COMMAND),
        "joined": (APP, *COMMAND, "-Pgevent"),
        "script": (APP, *SCRIPT, "-P", "gevent"),
        "option": (APP, *COMMAND, "--pool=gevent"),
    }
    with ExitStack() as stack:
        workers = {}
        for name, (source, *arguments) in launch_commands.items():
            worker = make_baseline_worker(tmp_path / f"by_{name}.py", source + TASK, *arguments)
            workers[name] = stack.enter_context(worker)
        for worker in workers.values():
            worker.wait_until_ready()
        results = {name: worker.app.send_task("quick") for name, worker in workers.items()}
        for worker in workers.values():
            stack.callback(worker.app.pool.force_close_all)
            stack.callback(worker.app.backend.client.connection_pool.disconnect)
        results["option"].get(timeout=60, interval=0.05)
        # With a late patch, the greenlet for remote control may block before the message is read.
        receivers = [worker for name, worker in workers.items() if name != "late"]
        assert wait_until(lambda: all("] received" in worker.log for worker in receivers), 60)
        assert workers["setting"].app.control.ping(timeout=1) == []
        assert [name for name, result in results.items() if result.ready()] == ["option"]
        assert [name for name, worker in workers.items() if POOL_WARNING in worker.log] == [
            "setting",
            "late",
        ]


@pytest.mark.cores(1)
def test_late_patch_reports_success_but_misses_the_select_that_kombu_imported():
    script = f"""
import celery.bin.celery, inspect
{LATE_PATCH}
from kombu.utils import eventio
print(monkey.is_module_patched("socket"), inspect.isbuiltin(eventio._selectf))
print(type(eventio.poll()).__name__)
"""
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert output.split() == ["True", "True", "_select"]


@pytest.mark.cores(1)
def test_startup_check_stops_a_baseline_worker_that_gets_no_warning(tmp_path):
    source = APP + read_cell(13, "check-task")
    with make_baseline_worker(tmp_path / "checked.py", source, *COMMAND, "-Pgevent") as worker:
        assert worker.process.wait(60) != 0
        assert "Not patched" in worker.log
