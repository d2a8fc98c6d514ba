"""What docs/stuck.md claims beyond the lessons that it links to."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import lab
from lab.polling import wait_until
from tools.harness.baseline_worker import BaselineWorker
from tools.measurements.workers import BACKEND_LATENCY_MS

pytestmark = pytest.mark.slow

TIMEOUT_SECONDS = 60
CRAWLER_SOURCE = """
import ctypes, os, pathlib, time
from celery import shared_task

def write_pid_file(name):
    pathlib.Path(name + ".new").write_text(str(os.getpid()))
    os.rename(name + ".new", name)

@shared_task(name="fetch")
def fetch():
    write_pid_file("fetch")
    time.sleep(600)

@shared_task(name="fetch_late", acks_late=True)
def fetch_late():
    write_pid_file("fetch_late")
    time.sleep(600)

@shared_task(name="parse")
def parse(url):
    write_pid_file("parse")
    # A sleep that holds the GIL looks like computation, and leaves the CPU to the stack dumpers.
    while not os.path.exists("release"):
        ctypes.PyDLL(None).usleep(100_000)

@shared_task(name="query")
def query():
    write_pid_file("query")
    while True:
        ctypes.CDLL(None).sleep(60)
"""
# Both tasks wait for the scratch file `release`. A file named by its id marks a received message.
RELEASABLE_TASKS_SOURCE = """
    from celery.signals import task_received, worker_shutting_down
    from lab.polling import wait_until

    @task_received.connect
    def create_received_file(request, **_):
        scratch(request.id).touch()

    @worker_shutting_down.connect
    def release_tasks(**_):
        scratch("release").touch()

    @app.task
    def acknowledge_early():
        wait_until(scratch("release").exists, 60)

    @app.task(acks_late=True)
    def acknowledge_late():
        wait_until(scratch("release").exists, 60)
"""
RESTORE_EVERY_SECOND = {
    "broker_transport_options": {
        "visibility_timeout": 1,
        "unacked_restore_interval": 1,
        "unacked_restore_throttle": 1,
    }
}


@pytest.fixture
def crawler_file(tmp_path):
    file = tmp_path / "crawler.py"
    file.write_text(CRAWLER_SOURCE)
    return file


def abort_test(reason):
    """Fail in CI, which must run every test. Elsewhere, skip."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def run_stack_dumper(program, *arguments):
    """Run a program of this environment that attaches to another process."""
    executable = Path(sys.executable).with_name(program)
    if not executable.exists():
        abort_test(f"{program} is not installed in {executable.parent}")
    argv = [executable, *map(str, arguments)]
    process = subprocess.run(argv, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)
    if process.returncode and "permi" in process.stderr.lower():
        abort_test(f"{program} may not attach to a process: {process.stderr.strip()}")
    return process


def dump_stack(pid, *options):
    process = run_stack_dumper("pystack", "remote", "--no-color", pid, *options)
    assert process.returncode == 0, process.stderr
    return process.stdout


def wait_for_dump(pid, *expected_parts, options=()):
    """Return the first stack dump that contains all of `expected_parts`."""

    def get_matching_dump():
        dump = dump_stack(pid, *options)
        return dump if all(part in dump for part in expected_parts) else None

    dump = wait_until(get_matching_dump, TIMEOUT_SECONDS, interval=0.2)
    assert dump, dump_stack(pid, *options)
    return dump


def assert_becomes_true(condition):
    assert wait_until(condition, TIMEOUT_SECONDS, interval=0.05)


def start_task(worker, name, *args):
    """Send a task, and return its result and its process's id once its body is running."""
    result = worker.app.send_task(name, args)
    assert_becomes_true((worker.directory / name).exists)
    return result, int((worker.directory / name).read_text())


def get_active_tasks(worker):
    (tasks,) = worker.app.control.inspect(timeout=TIMEOUT_SECONDS, limit=1).active().values()
    return tasks


def count_queued_and_unacknowledged(worker):
    """Return what the page's two redis-cli commands print."""
    prefix = worker.app.conf.broker_transport_options["global_keyprefix"]
    redis = worker.app.backend.client
    return redis.llen(f"{prefix}celery"), redis.hlen(f"{prefix}unacked")


def test_on_gevent_only_pystack_works_and_it_shows_only_the_running_greenlet(crawler_file):
    with BaselineWorker(crawler_file, "gevent", concurrency=4) as worker:
        _, pid = start_task(worker, "fetch")
        assert "crawler.py" not in wait_for_dump(pid, "gevent/hub.py", ", in run\n")

        result, _ = start_task(worker, "parse", "page-17")
        dump = wait_for_dump(pid, "[Has the GIL]", ", in parse\n", options=["--locals"])
        assert ", in fetch\n" not in dump
        assert 'url: "page-17"' in dump and f'uuid: "{result.id}"' in dump
        assert "Failed to find" in run_stack_dumper("py-spy", "dump", "--pid", pid).stderr
        sampler = run_stack_dumper("python", "-m", "profiling.sampling", "dump", pid)
        assert sampler.returncode and "Incomplete sample" in sampler.stderr
        (worker.directory / "release").touch()

        start_task(worker, "query")
        wait_for_dump(pid, ".sleep(60)", " [] ")
        assert ", in query\n" in dump_stack(pid, "--no-block")


def test_on_prefork_a_dump_shows_the_task_in_a_child(crawler_file):
    with BaselineWorker(crawler_file, "prefork", concurrency=1) as worker:
        _, child_pid = start_task(worker, "fetch")
        parent_pid = worker.process.pid
        assert "crawler.py" not in dump_stack(parent_pid)
        assert psutil.Process(child_pid).ppid() == parent_pid
        assert ", in fetch\n" in dump_stack(child_pid)
        py_spy = run_stack_dumper("py-spy", "dump", "--pid", parent_pid, "--subprocesses")
        assert "fetch (crawler.py" in py_spy.stdout


def test_a_blocked_gevent_worker_ignores_control_messages_and_signals(crawler_file):
    with BaselineWorker(crawler_file, "gevent", concurrency=4) as worker:
        control = worker.app.control
        waiting_result, _ = start_task(worker, "fetch")
        assert_becomes_true(lambda: control.ping(timeout=1, limit=1))
        (active_task,) = get_active_tasks(worker)
        assert active_task["id"] == waiting_result.id and active_task["time_start"]
        control.revoke(waiting_result.id, terminate=True)
        assert_becomes_true(lambda: not get_active_tasks(worker))

        blocking_result, _ = start_task(worker, "query")
        control.revoke(blocking_result.id, terminate=True)
        worker.process.send_signal(signal.SIGUSR1)
        worker.process.send_signal(signal.SIGTERM)
        assert control.ping(timeout=1) == []
        assert control.inspect(timeout=1).active() is None
        assert (blocking_result.state, worker.process.poll()) == ("PENDING", None)
        assert "crawler.py" not in worker.log


def test_a_stuck_prefork_worker_answers_and_terminates_one_child(crawler_file):
    with BaselineWorker(crawler_file, "prefork") as worker:
        blocking_result, blocking_pid = start_task(worker, "query")
        other_result, other_pid = start_task(worker, "fetch")
        assert_becomes_true(lambda: worker.app.control.ping(timeout=1, limit=1))
        assert_becomes_true(lambda: len(get_active_tasks(worker)) == 2)
        pids = {task["worker_pid"] for task in get_active_tasks(worker)}
        assert pids == {blocking_pid, other_pid}

        worker.app.control.terminate(blocking_result.id, signal="SIGKILL")
        assert_becomes_true(
            lambda: [task["id"] for task in get_active_tasks(worker)] == [other_result.id]
        )
        assert (blocking_result.state, other_result.state) == ("REVOKED", "PENDING")

        os.kill(other_pid, signal.SIGUSR1)
        assert_becomes_true(other_result.ready)
        assert type(other_result.result).__name__ == "SoftTimeLimitExceeded"


@pytest.mark.parametrize(("task_name", "unacknowledged_count"), [("fetch", 1), ("fetch_late", 2)])
def test_sigquit_on_gevent_loses_the_running_task_and_requeues_the_prefetched_one(
    crawler_file, task_name, unacknowledged_count
):
    with BaselineWorker(crawler_file, "gevent", concurrency=1) as worker:
        result, _ = start_task(worker, task_name)
        worker.app.send_task("parse", ["page-17"])
        assert_becomes_true(lambda: worker.log.count("] received") == 2)
        assert_becomes_true(
            lambda: count_queued_and_unacknowledged(worker) == (0, unacknowledged_count)
        )
        (worker.directory / "release").touch()
        worker.process.send_signal(signal.SIGQUIT)
        worker.process.wait(TIMEOUT_SECONDS)
        assert result.state == "PENDING"
        assert count_queued_and_unacknowledged(worker) == (1, 0)
        with worker.app.connection() as connection:
            assert connection.default_channel.basic_get("celery").headers["task"] == "parse"


def test_sigterm_on_gevent_loses_no_task(define_tasks):
    task, _ = define_tasks(RELEASABLE_TASKS_SOURCE)
    worker = lab.Worker("gevent", concurrency=1, queues=["celery"])
    with lab.workers(old=worker, max_seconds=180) as session:
        running, prefetched, queued = (task.delay() for _ in range(3))
        session.wait_until_started(running)
        assert_becomes_true(session.scratch(prefetched.id).exists)
        session.signal("old", signal.SIGTERM)
        session.wait_for_exit("old")
        session.start("new", worker)
        for result in running, prefetched, queued:
            result.get()
    outcomes = [(task.state, len(task.starts)) for task in session.report.tasks]
    assert outcomes == [("SUCCESS", 1)] * 3


def test_after_sigkill_a_prefork_worker_restores_the_unacknowledged_tasks(define_tasks):
    acknowledge_early, acknowledge_late = define_tasks(RELEASABLE_TASKS_SOURCE)
    worker = lab.Worker("gevent", concurrency=2, queues=["celery"])
    with lab.workers(old=worker, config=RESTORE_EVERY_SECOND, max_seconds=180) as session:
        early_result, late_result = acknowledge_early.delay(), acknowledge_late.delay()
        session.wait_until_started(early_result)
        session.wait_until_started(late_result)
        prefetched_result = acknowledge_early.delay()
        assert_becomes_true(session.scratch(prefetched_result.id).exists)
        session.signal("old", signal.SIGKILL)
        session.wait_for_exit("old")
        session.scratch("release").touch()
        session.start("new", worker)
        session.wait(3)
        session.mark("prefork starts")
        session.start("restorer", lab.Worker("prefork", concurrency=1))
        session.wait_until_started(prefetched_result)
        session.wait_until_started(late_result, times=2)
    early_task, late_task, prefetched_task = session.report.tasks
    assert (early_task.state, len(early_task.attempts)) == ("PENDING", 1)
    assert prefetched_task.attempts[0].worker.name == "old"
    for task in late_task, prefetched_task:
        assert task.state == "SUCCESS"
        assert task.starts[-1].started_at > session.report.marks[0].at


def test_sending_a_failed_task_again_repeats_its_effects(define_tasks):
    parse = define_tasks("""
        @app.task(time_limit=0.1)
        def parse():
            burn(0.2)
            effect("row saved")
    """)
    with lab.workers(backend_latency=BACKEND_LATENCY_MS) as session:
        for _ in range(2):
            parse.delay()
            session.wait()
    first_task, second_task = session.report.tasks
    for task in first_task, second_task:
        assert (task.exception, task.effects) == ("TimeLimitExceeded", ["row saved"])
