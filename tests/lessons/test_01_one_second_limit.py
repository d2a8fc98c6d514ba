import pytest

import lab
from tests.lessons.helpers import assert_duration, read_cell

pytestmark = pytest.mark.slow

CORES_BY_CELL = {"cpu": 1, "half": 1, "prefork": 1}


def test_cpu_bound_task_finishes_and_then_fails(lesson):
    run = lesson["cpu"].report
    assert lesson["cpu"].answers == ["About 3 s", "Yes", "FAILURE"]
    assert (run.finished, run.exception) == (True, "TimeLimitExceeded")
    assert run.result_after >= run.body_ran >= 3
    assert run.kinds == {"loop-blocked", "finished-but-failed"}


def test_pool_wraps_the_task_in_a_timeout(lesson):
    assert "with Timeout(timeout):" in lesson["source"].text


def test_io_bound_task_is_stopped_with_the_same_state(lesson):
    run = lesson["sleep"].report
    assert lesson["sleep"].answers == ["About 1 s"]
    assert (run.effects, run.state, run.exception) == ([], "FAILURE", "TimeLimitExceeded")


def test_timeout_is_raised_at_the_first_yield(lesson):
    attempt = lesson["half"].report.main.starts[0]
    assert lesson["half"].answers == ["Only the row"]
    assert attempt.duration >= 1.5
    assert "time.sleep(0.1)" in [frame.source for frame in attempt.escaped.stack]


def test_prefork_stops_the_cpu_bound_task(lesson):
    run = lesson["prefork"].report
    assert lesson["prefork"].answers == ["No"]
    assert_duration(run.body_ran, run, minimum=0.95, maximum=1.5)
    assert (run.states, run.exception) == (["FAILURE", "FAILURE"], "TimeLimitExceeded")


@pytest.mark.cores(1)
def test_short_task_succeeds_and_an_early_yield_stops_nothing(define_tasks):
    short, sleep_first = define_tasks("""
        import time

        @app.task(time_limit=1)
        def short():
            burn(0.8)

        @app.task(time_limit=1)
        def sleep_first():
            time.sleep(0.1)
            burn(1.5)
            effect("row saved")
            effect("announced")
    """)
    first = lab.run(short, backend_latency=0)
    second = lab.run(sleep_first, backend_latency=25)
    assert (first.state, first.kinds) == ("SUCCESS", {"loop-blocked"})
    assert (second.state, second.effects) == ("FAILURE", ["row saved", "announced"])


@pytest.mark.cores(1)
def test_threads_pool_does_not_stop_the_task(define_tasks):
    run = lab.run(define_tasks(read_cell(1, "parse")), pool="threads")
    assert (run.state, run.effects) == ("SUCCESS", ["row saved"])
    assert run.body_ran >= 3
