from collections import Counter

import pytest
from celery.exceptions import Retry, TimeLimitExceeded

import lab
from tests.lessons.helpers import assert_duration, read_cell

pytestmark = pytest.mark.slow


def test_swallowed_retry_runs_and_its_result_is_dropped(lesson):
    run = lesson["swallowed"].report
    (write,) = run.main.writes
    assert lesson["swallowed"].answers == ["Twice", "skipped"]
    assert (write.state, run.effects) == ("SUCCESS", ["page saved"])
    assert write.at < run.main.starts[1].started_at
    assert run.kinds == {"retry-swallowed"}


def test_retry_sends_before_it_raises_and_success_is_final(lesson):
    text = lesson["source"].text
    assert text.index("S.apply_async()") < text.index("raise ret")
    assert "== states.SUCCESS:" in lesson["final"].text


def test_retry_and_time_limit_exceeded_derive_from_exception():
    assert issubclass(Retry, Exception)
    assert issubclass(TimeLimitExceeded, Exception)


def test_retry_is_swallowed_on_the_other_pools_too(define_tasks):
    fetch = define_tasks(read_cell(6, "eaten"))
    for run in lab.run(fetch, pool=["prefork", "threads", "solo", "eventlet"]):
        assert (run.result, len(run.main.starts)) == ("skipped", 2), run.pool


def test_retrying_in_the_handler_doubles_each_round(lesson):
    attempts = lesson["multiplied"].report.main.starts
    assert Counter(attempt.retries for attempt in attempts) == {0: 1, 1: 2, 2: 4, 3: 8}


def test_retry_outside_the_try_is_stored(lesson):
    run = lesson["fixed"].report
    assert (run.states, run.result) == (["RETRY", "SUCCESS"], "the page")
    assert (len(run.main.starts), run.findings) == (2, [])


def test_autoretry_never_catches_a_hard_limit(lesson):
    report = lesson["hard"].report
    assert lesson["hard"].answers == ["Neither"]
    assert [run.exception for run in report] == ["TimeLimitExceeded"] * 2
    assert [run.main.starts[0].exception for run in report] == ["Timeout", "SystemExit"]
    assert "except autoretry_for" in lesson["autoretry-source"].text


def test_request_timeout_is_retried(lesson):
    run = lesson["retried"].report
    assert (run.states, run.result) == (["RETRY", "SUCCESS"], "the page")
    assert_duration(run.body_ran, run, minimum=0.59, maximum=1)
    assert run.result_after > 1


def test_soft_limit_is_retried_only_on_prefork(define_tasks):
    fetch = define_tasks(read_cell(6, "autoretry", {"time_limit=1": "soft_time_limit=1"}))
    on_prefork, on_gevent = lab.run(fetch, pool=["prefork", "gevent"])
    assert on_prefork.states == ["RETRY", "SUCCESS"]
    assert on_gevent.states == ["SUCCESS"]
    assert on_gevent.body_ran >= 3


def test_autoretry_for_time_limit_exceeded_does_not_retry(define_tasks):
    define_tasks(read_cell(6, "autoretry"))
    replacements = {
        "import requests": "import requests\nfrom celery.exceptions import TimeLimitExceeded",
        "requests.Timeout": "TimeLimitExceeded",
        ", timeout=0.6": "",
    }
    run = lab.run(define_tasks(read_cell(6, "own-timeout", replacements)))
    assert (len(run.main.starts), run.exception) == (1, "TimeLimitExceeded")


def test_one_more_retry_makes_31_requests(define_tasks):
    run = lab.run(define_tasks(read_cell(6, "storm", {"max_retries=3": "max_retries=4"})))
    assert len(run.main.starts) == 31


def test_reraising_first_protects_retry_from_a_broad_handler(define_tasks):
    replacements = {
        "import requests": "import requests\nfrom celery.exceptions import Retry",
        "except Exception": "except Retry:\n        raise\n    except Exception",
    }
    run = lab.run(define_tasks(read_cell(6, "eaten", replacements)))
    assert (run.states, run.result) == (["RETRY", "SUCCESS"], "the page")
