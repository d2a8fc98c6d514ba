import pytest

import lab
from tests.lessons.helpers import assert_clean, assert_duration, read_cell

pytestmark = pytest.mark.slow


def get_limit_exceptions(run):
    return [interrupt.exception for interrupt in run.main.starts[0].limit_interrupts]


def test_only_the_bare_except_swallows_the_limit(lesson):
    narrow, bare = lesson["compare"].report
    assert lesson["compare"].answers == ["Only bare_except", "3 s"]
    assert get_limit_exceptions(narrow) == get_limit_exceptions(bare) == ["Timeout"]
    assert narrow.exception == "TimeLimitExceeded"
    assert_clean(narrow)
    assert_duration(narrow.body_ran, narrow, minimum=0.95, maximum=1.5)
    assert (bare.states, bare.kinds) == (["SUCCESS"], {"timeout-swallowed"})
    assert "time limit" in narrow.log
    assert "time limit" not in bare.log


def test_hard_limit_exceptions_do_not_derive_from_exception(lesson):
    site, on_gevent, on_prefork = lesson["lineage"].text.splitlines()[2:]
    assert site.endswith("→ Exception → BaseException")
    assert on_gevent.split()[-2:] == ["gevent.Timeout", "BaseException"]
    assert on_prefork.split()[-2:] == ["SystemExit", "BaseException"]
    assert "except Timeout:" in lesson["source"].text


def test_innermost_handler_catches_the_timeout(lesson):
    run = lesson["top"].report
    assert lesson["top"].answers == ["No"]
    assert (run.state, run.result) == ("SUCCESS", "archived copy")
    assert [(finding.kind, finding.function) for finding in run.findings] == [
        ("timeout-swallowed", "download")
    ]


def test_finally_cleans_up_on_both_pools(lesson):
    report = lesson["cleanup"].report
    assert lesson["cleanup"].answers == ["Only finally"]
    assert report["gevent"].effects == ["timeout noticed", "URL released"]
    assert get_limit_exceptions(report["prefork"]) == ["SystemExit"]
    for run in report:
        assert run.exception == "TimeLimitExceeded"
        assert_clean(run)
        assert_duration(run.body_ran, run, minimum=0.95, maximum=1.5)


def test_each_swallowing_handler_returns_an_empty_success_at_the_limit(lesson):
    assert lesson["disguised"].answers == ["All four"]
    assert "except:" not in read_cell(4, "disguises")
    for run in lesson["disguised"].report:
        assert run.result in (None, "")
        assert run.kinds == {"timeout-swallowed"}
        assert_duration(run.body_ran, run, minimum=0.95, maximum=1.5)


def test_prefork_kills_the_bare_except_in_its_handler(define_tasks):
    _, bare_except = define_tasks(read_cell(4, "fallbacks"))
    run = lab.run(bare_except, pool="prefork")
    attempt = run.main.starts[0]
    (interrupt,) = attempt.limit_interrupts
    assert interrupt.exception == "SystemExit"
    assert "bare_except" in [handler.frame.function for handler in interrupt.handlers]
    assert (attempt.died, run.exception) == (True, "TimeLimitExceeded")
    assert_duration(run.body_ran, run, maximum=2)


def test_slow_cleanup_is_unlimited_on_gevent_and_killed_on_prefork(define_tasks):
    define_tasks(read_cell(4, "fallbacks"))
    fetch = define_tasks(
        read_cell(4, "fixed", {"finally:": "finally:\n        requests.get(ARCHIVE)"})
    )
    on_gevent, on_prefork = lab.run(fetch, pool=["gevent", "prefork"])
    assert on_gevent.exception == on_prefork.exception == "TimeLimitExceeded"
    assert ("URL released" in on_gevent.effects, on_prefork.effects) == (True, [])
    assert_duration(on_prefork.result_after, on_prefork, maximum=2)
    assert on_gevent.result_after > 2.95


def test_retry_loop_is_interrupted_once(define_tasks):
    define_tasks(read_cell(4, "fallbacks"))
    loop = define_tasks("""
        @app.task(time_limit=1)
        def loop():
            while True:
                try:
                    return requests.get(ARCHIVE).text
                except:
                    pass
    """)
    run = lab.run(loop)
    assert (run.state, get_limit_exceptions(run)) == ("SUCCESS", ["Timeout"])
    assert_duration(run.body_ran, run, minimum=2.95, maximum=4)


def test_python_warns_of_a_return_in_finally_and_runs_it(define_tasks):
    run = lab.run(
        define_tasks("""
        import time

        @app.task(time_limit=0.2)
        def discards():
            try:
                time.sleep(3)
            finally:
                return "partial"
        """)
    )
    assert "SyntaxWarning: 'return' in a 'finally' block" in run.log.splitlines()[0]
    assert run.state == "SUCCESS"
