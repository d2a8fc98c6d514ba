"""The guard's log records, on a simulated clock."""

import contextlib
import logging
import sys
from types import SimpleNamespace

import gevent
import greenlet
import pytest
from celery import Celery
from celery.concurrency import get_implementation

from celery_timeout_agent import guard
from celery_timeout_agent.guard import blocked_loop
from celery_timeout_agent.guard.frames import CodeScope
from celery_timeout_agent.guard.ignored_limits import log_ignored_limits
from tests.unit.guard.simulation import call_through


def get_location(function, line_offset):
    return f"{__file__}:{function.__code__.co_firstlineno + line_offset} in {function.__name__}"


def test_swallowed_hard_limit_has_one_record_with_task_stack_and_handler(simulation, caplog):
    def fetch_pages():
        for _ in range(2):
            with contextlib.suppress(BaseException):
                simulation.sleep(100)

    simulation.start_worker()
    simulation.run_task(fetch_pages, hard=5)
    (record,) = caplog.records
    assert (record.name, record.levelno) == ("celery.guard", logging.ERROR)
    assert (record.guard_event, record.task_name, record.task_id) == ("timeout", "task", "task-id")
    assert (record.limit_kind, record.limit_seconds, record.abandoned) == ("hard", 5, False)
    assert get_location(fetch_pages, 3) in record.task_stack
    assert record.handler == get_location(fetch_pages, 2)
    assert record.getMessage() == (
        "Task task[task-id] exceeded its hard time limit (5s). "
        f"It swallowed its timeout at {record.handler}. "
        f"When its grace ended, it was at {get_location(fetch_pages, 3)}."
    )
    assert isinstance(record.exc_info[1], guard.HardTimeLimit)
    assert "simulation.sleep(100)" in caplog.text


def test_soft_limit_is_a_warning_and_the_hard_limit_after_it_an_error(simulation, caplog):
    def fetch_pages():
        with contextlib.suppress(Exception):
            simulation.sleep(100)
        simulation.sleep(100)

    simulation.start_worker()
    simulation.run_task(fetch_pages, soft=2, hard=5)
    assert [(record.limit_kind, record.levelname, record.handler) for record in caplog.records] == [
        ("soft", "WARNING", get_location(fetch_pages, 1)),
        ("hard", "ERROR", None),
    ]


def test_slow_cleanup_is_not_called_swallowing(simulation, caplog):
    def fetch_page():
        try:
            simulation.sleep(100)
        except gevent.Timeout:
            simulation.sleep(100)
            raise

    simulation.start_worker()
    simulation.run_task(fetch_page, hard=5)
    assert f"did not get past the cleanup at {get_location(fetch_page, 3)}" in caplog.text


def test_library_call_that_overruns_is_named(simulation, caplog):
    def parse_page():
        call_through("parser", simulation.block, 9)

    simulation.start_worker()
    assert simulation.run_task(parse_page, hard=5).reports == [(9, "hard", 5)]
    (record,) = caplog.records
    assert record.blocking_call.startswith("parser.run at ")
    assert f"could not be interrupted for 4.0s, in {record.blocking_call}" in record.getMessage()


@pytest.mark.parametrize(
    ("seconds", "expected_result"), [(5.05, None), (9, "SoftTimeLimitExceeded")]
)
def test_body_that_returns_from_a_library_long_after_its_soft_limit_fails(
    simulation, seconds, expected_result
):
    simulation.start_worker()
    outcome = simulation.run_task(lambda: call_through("parser", simulation.block, seconds), soft=5)
    assert outcome.reports == [(seconds, "result", expected_result)]


def test_task_within_its_limits_has_no_record(simulation, caplog):
    simulation.start_worker()
    simulation.run_task(lambda: simulation.sleep(1), soft=2, hard=5)
    assert caplog.records == []


@pytest.fixture
def block_loop(monkeypatch):
    """A function that simulates a greenlet which blocks the loop from `start_at` for `seconds`."""
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(blocked_loop, "monotonic", lambda: clock.now)
    monkeypatch.setattr(blocked_loop.gevent, "spawn", lambda function, *args: function(*args))
    log = blocked_loop.BlockedLoopLog(greenlet.greenlet(), CodeScope("", (), ()))

    def block_loop(start_at, seconds):
        clock.now = start_at
        log.on_heartbeat()
        for _ in range(round(seconds / 0.25)):
            clock.now += 0.25
            log.take_sample(sys._getframe, clock.now - 0.25, clock.now)
        log.on_heartbeat()

    return block_loop


def test_blocked_loop_is_logged_after_1_s_and_once_a_minute(block_loop, caplog):
    for start_at, seconds in (0, 1), (10, 2), (20, 3), (30, 3), (80, 4):
        block_loop(start_at, seconds)
    summaries = [(record.blocked_seconds, record.suppressed_count) for record in caplog.records]
    assert summaries == [(2, 0), (4, 2)]
    assert f"blocked the event loop for 2.0s at {__file__}:" in caplog.messages[0]


def test_long_block_is_written_to_stderr_once(block_loop, capfd):
    block_loop(0, 20)
    (line,) = capfd.readouterr().err.splitlines()
    assert "blocked the event loop for 10.0s" in line


@pytest.mark.parametrize(
    ("pool_name", "is_logged"), [("solo", True), ("threads", True), ("prefork", False)]
)
def test_limits_that_the_pool_ignores_are_logged(caplog, pool_name, is_logged):
    app = Celery(set_as_current=False, fixups=[])
    app.task(get_location, name="export", shared=False, soft_time_limit=7)
    pool = object.__new__(get_implementation(pool_name))
    pool.options = {"timeout": 60}
    log_ignored_limits(app, pool)
    assert len(caplog.records) == is_logged
    if is_logged:
        assert caplog.messages[0].startswith(f"The {pool_name} pool ignores these time limits: ")
        assert {"time_limit=60 of the worker", "soft_time_limit=7 of export"} <= {
            *caplog.records[0].limits
        }
