import pytest

import lab
from tests.lessons.helpers import assert_clean, assert_duration

pytestmark = pytest.mark.slow


def test_read_timeout_does_not_limit_the_total_time(lesson):
    run = lesson["drip"].report
    assert lesson["drip"].answers == ["About 3 s"]
    assert (run.state, run.effects) == ("SUCCESS", ["page saved"])


def test_task_timeout_is_reported_as_the_hard_limit(lesson):
    run = lesson["blamed"].report
    assert lesson["blamed"].answers == ["TimeLimitExceeded"]
    assert_duration(run.body_ran, run, minimum=0.95, maximum=2)
    assert run.kinds == {"foreign-timeout"}
    assert "Hard time limit (60s) exceeded" in lesson["blamed-log"].text
    assert "except Timeout:" in lesson["source"].text


def test_without_a_limit_the_task_stays_pending(lesson):
    run = lesson["lost"].report
    assert lesson["lost"].answers == ["PENDING"]
    assert (run.states, run.main.starts[0].exception) == ([], "Timeout")
    assert [task["id"] for task in lesson["lost"].variables["active"]] == [run.main.id]
    assert "ExceptionInfo" in lesson["lost-log"].text


def test_catching_timeout_swallows_the_limit(lesson):
    run = lesson["eaten"].report
    attempt = run.main.starts[0]
    first_at, second_at, third_at = (effect.at for effect in attempt.effects)
    assert lesson["eaten"].answers == ["About 2.5 s"]
    assert first_at < attempt.limit_interrupts[0].at <= second_at < third_at
    assert_duration(second_at - first_at, run, maximum=0.75)
    assert (run.state, run.kinds) == ("SUCCESS", {"timeout-swallowed"})


def test_custom_exception_distinguishes_the_timers(lesson):
    run = lesson["fixed"].report
    assert (run.effects, run.exception) == (["gave up on A"], "TimeLimitExceeded")
    assert_clean(run)
    assert_duration(run.body_ran, run, minimum=1.45, maximum=2)


def test_only_an_explicit_deadline_works_on_prefork(lesson):
    timer, clock = lesson["portable"].report
    assert (timer.effects, timer.state) == (["page saved"], "SUCCESS")
    assert timer.body_ran >= 3
    assert clock.effects == ["gave up"]
    assert_duration(clock.body_ran, clock, minimum=1, maximum=2)


def test_outcomes_of_other_timeout_exceptions_retries_and_streaming(define_tasks):
    tasks = define_tasks("""
        import time, gevent, requests

        class SlowPage(Exception):
            pass

        def fetch_page():
            return requests.get(page_url(drip=3), timeout=1).text

        @app.task(time_limit=1.5)
        def identity():
            for mirror in "ABC":
                try:
                    with gevent.Timeout(1) as own_timeout:
                        return fetch_page()
                except gevent.Timeout as raised_timeout:
                    if raised_timeout is not own_timeout:
                        raise

        @app.task(time_limit=1.5)
        def silent():
            for mirror in "ABC":
                with gevent.Timeout(1, False):
                    return fetch_page()

        @app.task(time_limit=60)
        def built_in():
            try:
                with gevent.Timeout(1, TimeoutError):
                    return fetch_page()
            except TimeoutError:
                effect("gave up")

        @app.task(time_limit=60)
        def retried_by_urllib3():
            session = requests.Session()
            session.mount("http://", requests.adapters.HTTPAdapter(max_retries=1))
            with gevent.Timeout(0.5, TimeoutError):
                return session.get(page_url(delay=1)).text

        @app.task(time_limit=60)
        def escapes():
            with gevent.Timeout(0.5, SlowPage):
                fetch_page()

        @app.task(autoretry_for=[SlowPage], max_retries=1, default_retry_delay=0)
        def retried_by_celery():
            with gevent.Timeout(0.5, SlowPage):
                fetch_page()

        @app.task
        def read_timeout():
            requests.get(page_url(delay=3), timeout=0.5)

        @app.task
        def chunk_count():
            response = requests.get(page_url(drip=1), stream=True)
            return len(list(response.iter_content(65536)))
    """)
    identity, silent, built_in, urllib3, escapes, celery, read_timeout, chunk_count = lab.run(
        *tasks
    )
    for run in identity, silent:
        assert run.exception == "TimeLimitExceeded"
        assert_duration(run.body_ran, run, minimum=1.45, maximum=2)
    assert (built_in.exception, built_in.effects) == ("ConnectionError", [])
    assert urllib3.result == "page"
    assert urllib3.body_ran >= 1.45
    assert escapes.exception == "SlowPage"
    assert (celery.states, celery.exception) == (["RETRY", "FAILURE"], "SlowPage")
    assert read_timeout.exception == "ReadTimeout"
    assert chunk_count.result == 1
