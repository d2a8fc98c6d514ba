"""When a run is complete or timed out. The tests supply the events and the current time."""

import math

import pytest

from lab.model import Run, RunBuilder
from lab.runner.completion import CompletionDetector


class Scenario:
    """One worker on the queue `celery`, and one task. Each event is at the time given."""

    def __init__(self, pool="gevent"):
        self.builder = RunBuilder(Run({"sources": {}}))
        self.detector = CompletionDetector(self.builder.run)
        self.add_event(0, "worker-launched", worker="w", pool=pool)
        metadata = {"guarded": False, "enforces": ["hard"], "concurrency": 1, "queues": ["celery"]}
        empty = {"tasks": {}, "aliases": {}, "versions": {}}
        self.add_event(0, "worker-ready", worker="w", pool=pool, pid=10, **metadata, **empty)

    def add_event(self, at, kind, **fields):
        self.builder.apply_event({"kind": kind, "t": at, **fields})
        self.detector.record_activity(kind, at)

    def send_task(self, queue="celery", due=0):
        self.add_event(0, "sent", id="a", name="t", queue=queue, retries=0, arguments="()", due=due)

    def start_task(self, hard=None):
        self.send_task()
        self.add_event(
            0, "received", attempt=0, id="a", name="t", worker="w", retries=0, message="m"
        )
        self.add_event(0, "started", attempt=0, pid=10, timer=0, soft=None, hard=hard)

    def spawn_child(self, kind, background=False):
        fields = {"attempt": 0, "child": "c", "stack": [], "pid": None}
        self.add_event(0, "spawned", what=kind, background=background, **fields)

    def end_task(self, at):
        self.add_event(at, "ended", attempt=0)
        self.add_event(at, "hook", id="a", name="task_postrun")
        self.add_event(at, "closed", attempt=0)

    def is_complete(self, now, deadline=math.inf):
        return self.detector.is_complete(now, deadline)


def test_run_completes_after_the_idle_period():
    scenario = Scenario()
    scenario.start_task()
    assert not scenario.is_complete(4)
    scenario.end_task(5)
    scenario.add_event(5.08, "cpu-wait", worker="w", seconds=0.01)
    assert (scenario.is_complete(5.09), scenario.is_complete(5.11)) == (False, True)


def test_late_write_restarts_the_idle_period():
    scenario = Scenario()
    scenario.start_task()
    scenario.end_task(5)
    scenario.add_event(5.08, "writing", id="a", write="1", state="FAILURE")
    assert (scenario.is_complete(5.11), scenario.is_complete(5.19)) == (False, True)


def test_body_that_outlives_its_stored_failure_keeps_the_run_open():
    scenario = Scenario()
    scenario.start_task(hard=1)
    scenario.add_event(1, "closed", attempt=0)
    assert not scenario.is_complete(9)


def test_prefork_timeout_waits_for_the_kill():
    scenario = Scenario("prefork")
    scenario.start_task(hard=1)
    scenario.add_event(1, "limit", attempt=0, soft=False, seconds=1)
    scenario.end_task(1)
    assert not scenario.is_complete(2)
    scenario.add_event(2, "process-ended", pid=10, killed=True)
    assert scenario.is_complete(3)


@pytest.mark.parametrize(
    ("kind", "background", "hard_limit", "process_ended", "expected"),
    [
        ("greenlet", False, None, False, False),
        ("thread", True, None, False, True),
        ("thread", True, 0.5, False, False),
        ("thread", False, None, True, True),
        ("subprocess", False, None, True, False),
    ],
)
def test_running_child_keeps_the_run_open(kind, background, hard_limit, process_ended, expected):
    scenario = Scenario()
    scenario.start_task(hard=hard_limit)
    scenario.spawn_child(kind, background)
    scenario.end_task(1)
    if process_ended:
        scenario.add_event(1, "process-ended", pid=10, killed=True)
    assert scenario.is_complete(2) is expected
    scenario.add_event(2, "child-ended", child="c")
    assert scenario.is_complete(3)


@pytest.mark.parametrize(
    ("queue", "due", "now", "expected"),
    [
        ("celery", 0, 1.9, False),
        ("celery", 0, 2.1, True),
        ("unconsumed", 0, 0.2, True),
        ("celery", 29, 0.2, False),
        ("celery", 31, 0.2, True),
    ],
)
def test_undelivered_message(queue, due, now, expected):
    scenario = Scenario()
    scenario.send_task(queue, due)
    assert scenario.is_complete(now, deadline=30) is expected


def test_busy_run_times_out_at_the_deadline_and_an_idle_one_later():
    scenario = Scenario()
    scenario.start_task()
    assert [scenario.detector.is_timed_out(now, 30) for now in (29.99, 30.01)] == [False, True]
    scenario.end_task(29.99)
    assert [scenario.detector.is_timed_out(now, 30) for now in (30.19, 30.21)] == [False, True]
