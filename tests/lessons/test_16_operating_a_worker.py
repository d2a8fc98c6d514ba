import re
import signal
from itertools import pairwise

import pytest
from celery.worker.autoscale import AUTOSCALE_KEEPALIVE

import lab
from lab.polling import wait_until
from tests.lessons.core_pool import ALL_CORES
from tests.lessons.helpers import read_cell

pytestmark = pytest.mark.slow

CORES_BY_CELL = {"ping": ALL_CORES}

REPLY_OPTIONS = {"reply": True, "limit": 1, "timeout": 60}


def test_inspect_lists_active_reserved_and_scheduled_tasks(lesson):
    tasks_by_list = lesson["inspect"].variables["held"]
    arguments = {name: [task["args"] for task in tasks] for name, tasks in tasks_by_list.items()}
    assert arguments == {"active": [[1]], "reserved": [[0.1]], "scheduled": [[0]]}


def test_ping_and_heartbeats_need_the_main_thread(lesson):
    cell = lesson["ping"]
    assert cell.answers == ["gevent while parsing, and solo"]
    assert set(cell.variables["beats"]) == {"gevent_fetching@lab", "prefork_parsing@lab"}
    assert len(cell.variables["after"]) == 4
    assert {task.state for task in cell.report.tasks} == {"SUCCESS"}


def test_remote_rate_limit_spaces_the_starts(lesson):
    starts = [attempt.started_at for attempt in lesson["rate"].report.attempts]
    assert len(starts) == 4
    assert all(at >= 0.24 * index for index, at in enumerate(starts))
    assert all(earlier < later for earlier, later in pairwise(starts))


def test_remote_time_limit_applies_after_a_pool_restart(lesson):
    before, after = lesson["limit"].report.tasks
    assert "time limits set successfully" in lesson["limit"].text
    assert lesson["limit"].answers == ["SUCCESS"]
    assert before.starts[0].hard_limit is None
    assert (after.exception, after.effects) == ("TimeLimitExceeded", [])
    assert "default_time_limit = task.time_limit" in lesson["limit-source"].text


def test_remote_limits_are_per_worker_and_do_not_override_the_decorator(define_tasks):
    fetch = define_tasks("""
        import time

        @app.task(time_limit=30)
        def fetch():
            time.sleep(0.3)
    """)
    with lab.workers(config={"worker_pool_restarts": True}) as live:
        live.control.time_limit(fetch.name, hard=0.1, **REPLY_OPTIONS)
        live.control.pool_restart(**REPLY_OPTIONS)
        live.control.rate_limit(fetch.name, "1/h", **REPLY_OPTIONS)
        fetch.delay().get()
        live.start("fresh", "gevent")
        for _ in range(2):
            fetch.apply_async(queue="fresh").get()
    assert [task.state for task in live.report.tasks] == ["SUCCESS"] * 3
    assert live.report.main.starts[0].hard_limit == 30


def test_warm_shutdown_loses_and_repeats_nothing(lesson):
    run = lesson["warm"].report
    old, new = run.workers
    assert [[attempt.worker for attempt in task.starts] for task in run.tasks] == [
        [old],
        [old],
        [new],
    ]
    assert all(task.effects == ["page saved"] for task in run.tasks)
    assert run.marks[0].at < run.main.starts[0].ended_at < old.exited_at


def test_cold_shutdown_on_prefork_redelivers_only_unacknowledged_tasks(lesson):
    early, late, reserved = lesson["cold"].report.tasks
    assert lesson["cold"].answers == ["The acks_late one and the reserved one"]
    assert (early.state, len(early.attempts)) == ("RETRY", 1)
    assert [attempt.finished for attempt in late.starts] == [False, True]
    assert len(reserved.starts) == 1


def test_cold_shutdown_on_gevent_loses_a_late_acknowledged_task(lesson):
    run = lesson["cold-gevent"].report
    assert (run.state, run.effects, len(run.attempts)) == ("PENDING", [], 1)
    assert run.attempts[0].exception == "GreenletExit"
    assert "return (False, None, None)" in lesson["cold-source"].text


def test_autoscale_grows_and_does_not_shrink_immediately(lesson):
    assert lesson["autoscale"].variables["sizes"] == [1, 4]
    assert AUTOSCALE_KEEPALIVE == 30


def test_only_prefork_recycles_and_only_between_tasks(lesson):
    by_count, by_size, *on_gevent = (
        [task.result for task in run.tasks] for run in lesson["recycle"].report
    )
    assert [pid == by_count[0][0] for pid, _ in by_count] == [True, True, False, False]
    first = [size for pid, size in by_size if pid == by_size[0][0]]
    assert first[-1] >= 120 > by_size[len(first)][1]
    for results in on_gevent:
        assert len({pid for pid, _ in results}) == 1
        assert results[-1][1] > 150


@pytest.mark.cores(1)
def test_prefork_enforces_limits_during_a_warm_shutdown(define_tasks):
    parse = define_tasks("""
        @app.task(time_limit=1)
        def parse():
            burn(2)
    """)
    with lab.workers(forks="prefork", green="gevent") as live:
        inspector = live.control.inspect(["forks@lab"], timeout=60)
        for name in "forks", "green":
            live.wait_until_started(parse.apply_async(queue=name))
            if name == "forks":
                # The parent starts the timer when it marks the task as active.
                assert wait_until(lambda: inspector.active()["forks@lab"], 60)
            live.signal(name, signal.SIGTERM)
    forks, green = live.report.tasks
    assert (forks.finished, forks.exception) == (False, "TimeLimitExceeded")
    assert green.finished


def test_threads_pool_cannot_autoscale(define_tasks):
    fetch = define_tasks("""
        import time

        @app.task
        def fetch():
            time.sleep(1.5)
    """)
    worker = lab.Worker("threads", options=["--autoscale=4,1"])
    expected_message = re.escape("AttributeError: 'TaskPool' object has no attribute 'grow'")
    with pytest.raises(lab.LabError, match=expected_message), lab.workers(worker=worker):
        for _ in range(4):
            fetch.delay()


def test_limit_in_the_message_applies_without_a_pool_restart(define_tasks):
    fetch, *_ = define_tasks(read_cell(16, "jobs"))
    run = lab.run(fetch, args=[1.2], time_limit=0.5)
    assert (run.effects, run.exception) == ([], "TimeLimitExceeded")
