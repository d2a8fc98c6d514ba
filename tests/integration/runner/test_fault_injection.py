"""At each phase of a run: a process dies, the error names it, and the next run works."""

import os
import signal
import threading

import psutil
import pytest

import lab
from lab.polling import wait_until
from lab.runner.controller import RunController
from lab.runner.processes import process_tree
from lab.runner.runtime import get_runtime
from tests.integration.runner import faults

# Each phase is named by its event. The task blocks there, so the run cannot get past the fault.
PHASES = ["worker-launched", "worker-ready", "received", "written", "started"]
TASK = """
    import time

    @app.task(track_started=True)
    def block():
        time.sleep(600)
"""


def kill_process(process):
    process.kill()
    assert wait_until(lambda: not process_tree.is_alive(process.pid), 60)


def kill_redis():
    kill_process(psutil.Process(get_runtime().get_redis_server().service.pid))


def kill_supervisor():
    kill_process(faults.get_supervisor_process())


def kill_worker():
    kill_process(faults.find_worker_process())


def interrupt_caller():
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)


FAULTS = {
    "redis": (kill_redis, lab.LabError, "The lab's Redis died"),
    "supervisor": (kill_supervisor, lab.LabError, "The lab's supervisor process died"),
    "worker": (kill_worker, lab.LabError, r"Worker 'worker' {ending} \(killed by SIGKILL\)"),
    "ctrl-c": (interrupt_caller, KeyboardInterrupt, "^$"),
}


def list_scenarios():
    for fault in FAULTS:
        for phase in PHASES:
            # Restarting the supervisor is slow, and the pool matters only once it has children.
            is_pool_relevant = fault != "supervisor" or phase == "started"
            for pool in ("gevent", "prefork") if is_pool_relevant else ("gevent",):
                is_fast = (phase, pool) == ("started", "gevent")
                yield pytest.param(fault, phase, pool, marks=() if is_fast else pytest.mark.slow)


# Ctrl-C can arrive between a library's `open` and its `with`. Python closes the file, and warns.
@pytest.mark.filterwarnings("ignore:unclosed:ResourceWarning")
@pytest.mark.parametrize(("fault", "phase", "pool"), list(list_scenarios()))
def test_fault_is_named_and_the_next_run_works(define_tasks, fault, phase, pool):
    inject_fault, error_type, message = FAULTS[fault]
    is_booting = phase == "worker-launched"
    task = define_tasks(TASK + "\n    time.sleep(600)" * is_booting)
    quick_task = define_tasks("@app.task\ndef quick(): pass")
    get_runtime().get_redis_server().check_health()
    descriptor_count, processes = faults.count_descriptors(), []

    def on_event(event):
        worker = faults.find_worker_process()
        processes.extend([worker, *worker.children()])
        inject_fault()

    message = message.format(ending="could not start" if is_booting else "died")
    with faults.inject_at_event(phase, on_event), pytest.raises(error_type, match=message):
        lab.run(task, pool=pool, max_seconds=120)
    assert wait_until(lambda: not any(process_tree.is_alive(item.pid) for item in processes), 60)
    assert lab.run(quick_task, pool=pool).state == "SUCCESS"
    faults.assert_runs_are_cleaned_up()
    assert faults.count_descriptors() <= descriptor_count


def test_redis_dies_while_results_are_collected(monkeypatch):
    stop_recording = RunController._stop_recording

    def stop_and_kill_redis(controller):
        stop_recording(controller)
        kill_redis()

    with monkeypatch.context() as patch:
        patch.setattr(RunController, "_stop_recording", stop_and_kill_redis)
        with pytest.raises(lab.LabError, match="The lab's Redis died"):
            lab.run("quick")
    assert lab.run("quick").state == "SUCCESS"


@pytest.mark.parametrize("fault", ["redis", "worker"])
def test_fault_ends_a_wait_on_a_result(define_tasks, fault):
    task = define_tasks(TASK)
    inject_fault, error_type, message = FAULTS[fault]
    with pytest.raises(error_type, match=message.format(ending="died")), lab.workers() as session:
        result = task.delay()
        session.wait_until_started(result)
        inject_fault()
        result.get()


def test_killed_pool_child_is_an_outcome_and_not_an_error(define_tasks):
    task = define_tasks(TASK)
    with faults.inject_at_event("started", lambda event: os.kill(event["pid"], signal.SIGKILL)):
        outcome = lab.run(task, pool="prefork", config={"worker_lost_wait": 0.1})[0]
    assert (outcome.state, outcome.exception) == ("FAILURE", "WorkerLostError")
    assert outcome.verdict == "inconclusive"
    assert outcome.main.starts[0].died
    faults.assert_runs_are_cleaned_up()
