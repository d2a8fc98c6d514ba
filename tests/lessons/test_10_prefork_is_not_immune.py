import pytest

import lab
from tests.lessons.core_pool import EXCLUSIVE
from tests.lessons.helpers import assert_clean, assert_duration

pytestmark = pytest.mark.slow

CORES_BY_CELL = {"swallow": EXCLUSIVE, "workflow": EXCLUSIVE, "cleanup": 1}


def test_swallowed_exit_turns_failure_into_success(lesson):
    run = lesson["swallow"].report
    attempt = run.main.starts[0]
    assert lesson["swallow"].answers == ["Yes", "SUCCESS"]
    assert (run.states, run.result) == (["FAILURE", "FAILURE", "SUCCESS"], "cached price")
    assert [interrupt.exception for interrupt in attempt.interrupts] == ["SystemExit"]
    assert run.kinds == {"timeout-swallowed", "state-changed"}
    assert attempt.process.ended_at is not None


def test_billiard_stores_the_failure_before_it_kills(lesson):
    timeout = lesson["source-timeout"].text
    assert timeout.index("job._set") < timeout.index("handle_timeout") < timeout.index("_trywait")
    assert "wait(timeout=0.1)" in lesson["source-kill"].text
    assert "sys.exit(" in lesson["source-exit"].text


def test_error_callback_and_next_task_both_run(lesson):
    assert lesson["workflow"].answers == ["Two alerts, and the price is published"]
    assert lesson["workflow"].report.states == ["FAILURE", "FAILURE", "SUCCESS"]
    assert lesson["workflow"].report.task("publish").effects == ["published cached price"]


def test_only_quick_cleanup_completes(lesson):
    report = lesson["cleanup"].report
    _, slow, inside_c = (run.main.starts[0] for run in report)
    assert lesson["cleanup"].answers == ["Only quick_cleanup"]
    for run in report:
        assert run.exception == "TimeLimitExceeded"
        assert_duration(run.body_ran, run, maximum=1.5)
    assert slow.died and slow.interrupts[0].handlers
    assert inside_c.died and not inside_c.interrupts


def test_next_task_waits_for_a_new_child(lesson):
    killed, next_attempt = (task.starts[0] for task in lesson["replace"].report.tasks)
    assert next_attempt.process.pid != killed.process.pid
    assert next_attempt.started_at > killed.limit_at
    assert_duration(
        next_attempt.started_at - killed.stopped_at, lesson["replace"].report, maximum=7
    )
    assert "maintain_pool: 5.0" in lesson["source-timer"].text


def test_soft_limit_gives_one_result(lesson):
    run = lesson["fixed"].report
    assert (run.states, run.loose_effects) == (["SUCCESS"], [])
    assert_clean(run)
    assert run.task("publish").effects == ["published cached price"]
    assert run.main.starts[0].process.ended_at is None


@pytest.mark.cores(EXCLUSIVE)
def test_only_a_handler_that_ends_before_sigkill_overwrites_the_failure(define_tasks):
    slow, replaced, soft_in_c, narrow, returns = define_tasks("""
        import hashlib, time

        @app.task(time_limit=1)
        def slow():
            try:
                time.sleep(3)
            except:
                time.sleep(0.3)

        @app.task(time_limit=1.2)
        def replaced():
            try:
                time.sleep(3)
            except BaseException:
                raise RuntimeError("lookup failed")

        @app.task(soft_time_limit=0.2, time_limit=0.5)
        def soft_in_c():
            try:
                hashlib.pbkdf2_hmac("sha256", b"password", b"salt", 1_000_000_000)
            finally:
                effect("lock released")

        @app.task(time_limit=1)
        def narrow():
            try:
                time.sleep(3)
            except Exception:
                effect("caught")

        @app.task(time_limit=1.4)
        def returns():
            try:
                time.sleep(3)
            finally:
                return "partial"
    """)
    *stopped, overwritten, returned = lab.run(
        slow, soft_in_c, narrow, replaced, returns, pool="prefork", backend_latency=0
    )
    assert [(run.exception, run.effects) for run in stopped] == [("TimeLimitExceeded", [])] * 3
    assert [write.exception for write in overwritten.main.writes] == [
        "TimeLimitExceeded",
        "TimeLimitExceeded",
        "RuntimeError",
    ]
    assert returned.states == ["FAILURE", "FAILURE", "SUCCESS"]
