"""A task that exceeds a resource limit is stopped, and an overloaded machine is recorded."""

import os
import subprocess
import sys

import psutil
import pytest

import lab
from celery_timeout_agent.probe import unpatched
from lab.runner.recording import recorder

RUNAWAY_BODIES = {
    "exit": ('print("last line", flush=True); os._exit(0)', "(?s)died.*last line"),
    "output": ('os.write(2, b"x" * 65536)', "limit of 32 MB of output"),
    "events": ('effect("x" * 200)', "limit of 2 MB of events"),
    "memory": ('chunks.append(b"x" * 2**20); time.sleep(0.001)', "grew past 300 MB"),
}
GATED_TASK = """
    @app.task
    def spin():
        while not scratch("release").exists():
            pass
"""


@pytest.mark.parametrize("resource", RUNAWAY_BODIES)
def test_runaway_task_is_stopped(define_tasks, monkeypatch, resource):
    monkeypatch.setenv("LAB_MAX_MEMORY_MB", "300")
    monkeypatch.setattr(recorder, "MAX_EVENT_LOG_BYTES", 2 * 2**20)
    body, message = RUNAWAY_BODIES[resource]
    task = define_tasks(f"""
        import os, time

        @app.task
        def runaway():
            chunks = []
            while True:
                {body}
    """)
    with pytest.raises(lab.LabError, match=message):
        lab.run(task, max_seconds=120)
    assert lab.run("quick").state == "SUCCESS"


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_full_disk_is_named(monkeypatch):
    with monkeypatch.context() as patch, open("/dev/full", "wb") as device:
        patch.setattr(unpatched, "write", lambda _, line: os.write(device.fileno(), line))
        with pytest.raises(lab.LabError, match=r"Cannot write .*events\.jsonl: No space left"):
            lab.run("quick")
    assert lab.run("quick").state == "SUCCESS"


def test_truncated_event_is_reported_with_the_free_space(define_tasks):
    task = define_tasks("""
        @app.task
        def truncate():
            with open(scratch("..") / "events.jsonl", "a") as event_log:
                event_log.write('{"kind": "eff')
    """)
    with pytest.raises(lab.LabError, match=r"Cannot apply event \d+ of .*JSONDecodeError.*MB free"):
        lab.run(task)


def test_stall_makes_the_run_inconclusive(define_tasks):
    task = define_tasks(GATED_TASK)
    with lab.workers(worker="solo") as session:
        session.wait_until_started(task.delay())
        worker = psutil.Process(session.pid("worker"))
        processes = [worker, worker.parent()]
        for process in processes:
            process.suspend()
        session.wait(0.7)
        session.scratch("release").touch()
        for process in processes:
            process.resume()
    assert (session.report.state, session.report.verdict) == ("SUCCESS", "inconclusive")
    assert "The machine was overloaded: it stalled for" in session.report.reason
    assert max(end - start for start, end in session.report.stalls) > 0.5


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux reports waits for a CPU")
def test_waits_for_a_cpu_are_recorded(define_tasks):
    task = define_tasks(GATED_TASK)
    with lab.workers(worker="solo") as session:
        worker = psutil.Process(session.pid("worker"))
        session.wait_until_started(task.delay())
        with subprocess.Popen([sys.executable, "-S", "-c", "while True: pass"]) as competitor:
            try:
                for process in worker, psutil.Process(competitor.pid):
                    process.cpu_affinity(worker.cpu_affinity()[:1])
                session.wait(1)
            finally:
                competitor.kill()
        session.scratch("release").touch()
    (worker_record,) = session.report.workers
    # Two runnable processes on one CPU each wait for half of the time.
    assert sum(end - start for start, end in worker_record.cpu_waits) > 0.2
