import pytest

import lab
from tests.lessons.core_pool import ALL_CORES
from tests.lessons.helpers import assert_duration

pytestmark = pytest.mark.slow

CORES_BY_CELL = {
    "before": 1,
    "alarm": 1,
    "wrong-task": 1,
    "after": 1,
    "lost": 1,
    "c-call-run": ALL_CORES,
}


def test_unguarded_tasks_all_exceed_their_limits(lesson):
    soft, swallows, computes = runs = lesson["before"].report
    assert all(run.body_ran > 1.9 and run.effects for run in runs)
    assert "limit-ignored" in soft.kinds
    assert "timeout-swallowed" in swallows.kinds
    assert "loop-blocked" in computes.kinds


def test_timers_stop_the_io_bound_tasks(lesson):
    once, repeating = lesson["timers"].report
    assert lesson["timers"].answers == ["0.8 s"]
    assert_duration(once.body_ran, once, minimum=0.49, maximum=0.79)
    assert repeating.body_ran > 0.79
    assert (once.exception, repeating.exception) == ("SoftTimeLimitExceeded", "RuntimeError")
    assert once.effects == repeating.effects == []


def test_alarm_stops_a_cpu_loop(lesson):
    run = lesson["alarm"].report
    assert_duration(run.body_ran, run, minimum=0.49, maximum=1)
    assert run.effects == []


def test_alarm_interrupts_another_task(lesson):
    run = lesson["wrong-task"].report
    assert lesson["wrong-task"].answers == ["bystander"]
    assert (run.task("fetch_with_alarm").state, run.task("bystander").effects) == ("SUCCESS", [])


def test_guard_finds_the_task_by_the_current_greenlet(lesson):
    assert "get_owner(getcurrent())" in lesson["source"].text


def test_guard_stops_all_three(lesson):
    soft, swallows, computes = lesson["after"].report
    assert lesson["after"].answers == ["None"]
    assert soft.exception == "SoftTimeLimitExceeded"
    assert swallows.exception == computes.exception == "TimeLimitExceeded"
    assert_duration(soft.body_ran, soft, minimum=0.45, maximum=1)
    assert_duration(computes.body_ran, computes, minimum=0.45, maximum=1)
    assert_duration(swallows.body_ran, swallows, minimum=1.45, maximum=1.95)
    assert (swallows.kinds, computes.kinds) == ({"timeout-swallowed"}, {"loop-blocked"})


def test_interrupt_loses_the_url(lesson):
    assert lesson["lost"].answers == ["None"]


def test_only_prefork_stops_the_c_call(lesson):
    guarded, prefork = lesson["c-call-run"].report
    assert guarded.body_ran > 0.8
    assert_duration(prefork.body_ran, prefork, maximum=0.8)
    assert (len(guarded.effects), guarded.state) == (1, "FAILURE")
    assert (prefork.effects, prefork.main.starts[0].died) == ([], True)


@pytest.mark.cores(1)
def test_unguarded_task_keeps_the_url_and_the_guard_stops_an_endless_handler(define_tasks):
    process, count, endless = define_tasks("""
        import time
        from contextlib import suppress

        pending, processed = {"/about"}, set()

        @app.task(time_limit=0.5)
        def process():
            url = pending.pop()
            burn(1)
            processed.add(url)

        @app.task
        def count():
            return len(pending), len(processed)

        @app.task(time_limit=0.5)
        def endless():
            while True:
                with suppress(BaseException):
                    time.sleep(2)
    """)
    with lab.workers(backend_latency=25) as live:
        process.delay().get(propagate=False)
        assert count.delay().get() == [0, 1]
    assert (live.report.finished, live.report.state) == (True, "FAILURE")
    run = lab.run(endless, guard=True, max_seconds=30)
    assert (run.cut_off, run.state, run.main.starts[0].exception) == (
        None,
        "FAILURE",
        "HardTimeLimit",
    )
