"""Celery's own API works against the lab's workers."""

import signal

import pytest
import requests
from celery import chain, chord, current_app, group

import lab
from lab.runner.config import POOLS
from lab.runner.processes import process_tree
from lab.runner.runtime import get_runtime
from tools.harness.command import write_files

CRAWLER_TASKS = """
    import time
    import requests

    @app.task
    def fetch(url):
        return requests.get(url).text

    @app.task
    def parse(text):
        return len(text)

    @app.task
    def total(numbers):
        return sum(numbers)

    @app.task
    def wait(seconds):
        time.sleep(seconds)
"""


@pytest.mark.parametrize("pool", POOLS)
def test_canvas_and_control_on_each_pool(define_tasks, pool):
    _, parse, total, _ = define_tasks(CRAWLER_TASKS)
    with lab.workers(worker=pool) as session:
        assert session.control.ping(limit=1, timeout=60) == [{"worker@lab": {"ok": "pong"}}]
        assert group(parse.s("a"), parse.s("bb")).delay().get(timeout=60) == [1, 2]
        total_result = chord(parse.s(text) for text in ("a", "bb"))(total.s())
    assert total_result.get() == 3
    assert [task.state for task in session.report.tasks] == ["SUCCESS"] * 5


def test_chain_crosses_two_workers(define_tasks):
    fetch, parse, *_ = define_tasks(CRAWLER_TASKS)
    with lab.workers(fetch="gevent", parse="prefork") as session:
        chain(fetch.s(lab.page_url("héllo", delay=0.2)), parse.s()).delay()
    first, second = session.report.tasks
    assert [task.starts[0].worker.pool for task in (first, second)] == ["gevent", "prefork"]
    assert (first.result, second.result, first.body_ran >= 0.2) == ("héllo", 5, True)
    assert first.starts[0].ended_at < second.starts[0].started_at


@pytest.mark.parametrize("queue", ["celery", "unserved"])
def test_wait_on_a_result_ends_at_max_seconds(define_tasks, queue):
    wait = define_tasks(CRAWLER_TASKS)[-1]
    with lab.workers(max_seconds=0.5) as session:
        wait.apply_async([60], queue=queue).get()
    assert (session.report.verdict, session.report.state) == ("inconclusive", "PENDING")
    assert session.report.cut_off == "The run was cut off after 0.5 s."
    with pytest.raises(lab.LabError, match="No workers are running"):
        wait.delay(1)


def test_later_message_is_recorded_as_scheduled(define_tasks):
    wait = define_tasks(CRAWLER_TASKS)[-1]
    with lab.workers() as session:
        wait.apply_async([0], countdown=600)
        wait.apply_async([0], countdown=0.3)
        wait.apply_async([0], queue="unserved")
    assert [task.state for task in session.report.tasks] == ["PENDING", "SUCCESS", "PENDING"]
    assert session.report.cut_off is None
    assert "scheduled for 600 s later" in session.timeline().svg()


def test_worker_can_be_stopped_and_started_again(define_tasks):
    wait = define_tasks(CRAWLER_TASKS)[-1]
    with lab.workers(worker="prefork") as session:
        session.signal("worker", signal.SIGKILL)
        assert session.wait_for_exit("worker") == -signal.SIGKILL
        result = wait.delay(0)
        session.start("worker")
    assert result.state == "SUCCESS"


def test_hooks_and_log_are_recorded(define_tasks):
    task = define_tasks("""
        import time

        class Hooked(app.Task):
            def on_failure(self, *details):
                effect("alerted")

        @app.task(base=Hooked, time_limit=0.2)
        def slow():
            time.sleep(600)
    """)
    outcome = lab.run(task)
    assert [hook.name for hook in outcome.main.hooks] == [
        "task_postrun",
        "on_failure",
        "task_failure",
    ]
    assert [effect.label for effect in outcome.loose_effects] == ["alerted"]
    assert "Hard time limit (0.2s) exceeded" in outcome.log


def test_http_server_streams_and_refuses_oversized_pages(define_tasks):
    define_tasks(CRAWLER_TASKS)
    with lab.workers():
        assert requests.get(lab.page_url("ab", repeat=3, drip=0.3)).text == "ababab"
        assert requests.get(lab.page_url("ab", repeat=10**9)).status_code == 400


def test_skipped_canvas_steps_have_their_names(define_tasks):
    _, parse, total, wait = define_tasks(CRAWLER_TASKS)
    with lab.workers() as session:
        chain(wait.s(600).set(time_limit=0.2), parse.s()).delay()
        chord([wait.s(600).set(time_limit=0.2), wait.s(0)])(total.s())
    skipped_steps = {
        task.short_name: task.state for task in session.report.tasks if not task.starts
    }
    assert skipped_steps == {"parse": "FAILURE", "total": "FAILURE"}


def test_innermost_session_receives_tasks_and_the_outer_one_is_restored(define_tasks):
    wait = define_tasks(CRAWLER_TASKS)[-1]
    with lab.workers(outer="solo") as outer:
        with lab.workers(inner="solo") as inner:
            wait.delay(0)
        wait.delay(0)
        assert current_app._get_current_object() is outer.app
    assert [session.report.state for session in (inner, outer)] == ["SUCCESS", "SUCCESS"]
    assert [len(session.report.tasks) for session in (inner, outer)] == [1, 1]


def test_error_in_the_block_propagates_and_stops_the_workers(define_tasks):
    wait = define_tasks(CRAWLER_TASKS)[-1]
    with pytest.raises(ZeroDivisionError), lab.workers() as session:
        session.wait_until_started(wait.delay(600))
        pid = session.pid("worker")
        raise ZeroDivisionError
    assert not process_tree.is_alive(pid)
    assert get_runtime().task_lookups == []


def test_task_in_a_file_imports_the_helpers_from_lab(tmp_path):
    source = """
        from urllib.request import urlopen
        from celery import shared_task
        from lab import burn, effect, page_url, scratch

        @shared_task
        def use_helpers():
            burn(0.01)
            scratch("page").write_bytes(urlopen(page_url("body")).read())
            effect(scratch("page").read_text())
    """
    write_files(tmp_path, {"tasks.py": source})
    assert lab.run(f"{tmp_path}/tasks.py:use_helpers").effects == ["body"]
