from collections import Counter

import pytest

import lab
from tests.lessons.core_pool import ALL_CORES
from tests.lessons.helpers import assert_clean, assert_duration, read_cell

pytestmark = pytest.mark.slow

CORES_BY_CELL = {"short": 1, "long": 1, "real": 1, "clock": 1, "in-c": ALL_CORES}


def assert_stopped(run, max_seconds):
    assert (run.effects, run.exception) == ([], "TimeLimitExceeded")
    assert_duration(run.body_ran, run, minimum=0.95, maximum=max_seconds)


def get_c_call_runs(lesson):
    """Return each call's runs: on gevent, under prefork's soft limit, and under its hard one."""
    runs = list(lesson["in-c"].report)
    return {run.target: runs[index::3] for index, run in enumerate(runs[:3])}


def test_sleep_zero_works_for_short_steps(lesson):
    assert_stopped(lesson["short"].report, max_seconds=1.3)


def test_timers_run_once_in_fifty_yields(lesson):
    time_slices = lesson["short"].report.main.starts[0].time_slices
    slices_by_iteration = Counter(time_slice.iteration for time_slice in time_slices)
    assert Counter(slices_by_iteration.values()).most_common(1)[0][0] == 50
    assert "CALLBACK_CHECK_COUNT = 50" in lesson["count-source"].text
    assert "run_callback" in lesson["sleep-source"].text


def test_sleep_zero_fails_for_long_steps(lesson):
    run = lesson["long"].report
    assert lesson["long"].answers == ["To the end, 3 s"]
    assert (run.effects, run.exception) == (["page parsed"], "TimeLimitExceeded")
    assert run.kinds == {"loop-blocked", "finished-but-failed"}


def test_nonzero_sleep_stops_the_task_but_each_step_still_blocks(lesson):
    assert len(lesson["real"].report) == 2
    for run in lesson["real"].report:
        assert_stopped(run, max_seconds=1.9)
        assert run.kinds == {"loop-blocked"}


def test_yielding_at_a_time_interval_is_clean(lesson):
    assert_stopped(lesson["clock"].report, max_seconds=1.3)
    assert_clean(lesson["clock"].report)


def test_gevent_interrupts_no_c_call(lesson):
    assert lesson["in-c"].answers == ["None"]
    for on_gevent, _, _ in get_c_call_runs(lesson).values():
        stack = on_gevent.main.starts[0].escaped.stack
        assert "gevent.sleep(0.1)" in [frame.source for frame in stack]


def test_soft_limit_is_late_only_for_the_hash(lesson):
    for name, (_, soft, hard) in get_c_call_runs(lesson).items():
        assert soft.exception == "SoftTimeLimitExceeded"
        if name == "hashing":
            assert soft.body_ran > hard.body_ran
        else:
            assert_duration(soft.body_ran, soft, minimum=0.2, maximum=0.6)
            assert "gevent.sleep(0.1)" not in [
                frame.source for frame in soft.main.starts[0].escaped.stack
            ]


def test_hard_limit_on_prefork_stops_every_c_call(lesson):
    calls = get_c_call_runs(lesson)
    for on_gevent, _, hard in calls.values():
        assert (hard.finished, hard.exception) == (False, "TimeLimitExceeded")
        assert_duration(hard.body_ran, hard, maximum=min(1, on_gevent.body_ran))
    assert calls["hashing"][2].main.starts[0].died


@pytest.mark.cores(1)
def test_sleep_zero_stops_the_task_after_fifty_steps(define_tasks):
    run = lab.run(define_tasks(read_cell(7, "tables", {"range(10)": "range(60)", "0.3": "0.05"})))
    assert (run.effects, run.exception) == ([], "TimeLimitExceeded")
    assert run.body_ran > 2.3


@pytest.mark.cores(1)
def test_patched_time_sleep_zero_does_not_stop_the_task(define_tasks):
    run = lab.run(define_tasks(read_cell(7, "tables", {"gevent": "time", "range(10)": "range(6)"})))
    assert run.effects == ["page parsed"]
