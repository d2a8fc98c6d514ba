import time

import gevent
import pytest

import lab
from tests.lessons.helpers import read_cell

pytestmark = pytest.mark.slow

CORES_BY_CELL = {"alarm": 1, "limited": 1, "stored": 1, "worker": 1}


def run_cells(*sources):
    namespace = {}
    for source in sources:
        exec(source, namespace)
    return namespace


def test_alarm_is_late_only_beside_cpu_bound_work(lesson):
    delays = lesson["alarm"].variables["rang"]
    assert lesson["alarm"].answers == ["After 1.5 s"]
    assert 0.49 < delays["fetch"] < 1 + lesson["alarm"].cpu_wait_seconds
    assert delays["parse"] >= 1.5


def test_limit_stops_io_bound_work_but_not_cpu_bound_work(lesson):
    fetch, parse = lesson["limited"].variables["rows"]
    assert lesson["limited"].answers == ["SUCCESS"]
    assert (fetch["State"], parse["State"]) == ("FAILURE", "SUCCESS")
    assert 0.49 < fetch["Ran (s)"] < 1 + lesson["limited"].cpu_wait_seconds
    assert parse["Ran (s)"] >= 1.5


def test_gevent_timeout_is_a_timer_that_throws(lesson):
    assert "self.timer.start(self._on_expiration, getcurrent()" in lesson["timeout-source"].text
    assert "prev_greenlet.throw(ex)" in lesson["timeout-source"].text


@pytest.mark.cores(1)
def test_nested_timeout_does_not_stop_cpu_bound_work():
    parse = run_cells(read_cell(2, "setup", {"1.5": "0.2"}))["parse"]
    started_at = time.monotonic()
    with gevent.Timeout(0.05), gevent.Timeout(0.05):
        parse()
    assert time.monotonic() - started_at >= 0.2


def test_storing_the_result_turns_success_into_failure(lesson):
    assert lesson["stored"].answers == ["It finishes: FAILURE"]


def test_celery_has_the_same_wrapper(lesson):
    text = lesson["celery-source"].text
    assert text.index("with Timeout(timeout):") < text.index("except Timeout:")
    assert "timeout_callback(False, timeout)" in text


def test_worker_stops_at_the_first_yield_after_the_deadline(lesson):
    run = lesson["worker"].report
    attempt = run.main.starts[0]
    first, second = attempt.effects
    assert lesson["worker"].answers == ["Two"]
    assert first.at < attempt.get_deadline("hard") < second.at < attempt.escaped.at
    assert "requests.get(page_url(delay=0.1))" in [frame.source for frame in attempt.escaped.stack]
    assert run.exception == "TimeLimitExceeded"


@pytest.mark.cores(1)
def test_storing_outside_the_timeout_block_succeeds():
    dedented = {"            store_result()": "        store_result()"}
    namespace = run_cells(
        read_cell(2, "setup", {"1.5": "0.6"}), read_cell(2, "like-celery", dedented)
    )
    assert namespace["run_like_celery"](namespace["parse"], 0.5) == "SUCCESS"


def test_unpatched_sleep_is_not_stopped():
    namespace = run_cells(
        read_cell(2, "setup", {"gevent.sleep": "time.sleep"}), read_cell(2, "by-hand")
    )
    row = namespace["measure"](namespace["fetch"], namespace["run_with_limit"])
    assert row["State"] == "SUCCESS"
    assert row["Ran (s)"] >= 1.5


@pytest.mark.cores(1)
def test_shorter_limit_stops_the_crawl_after_one_page(define_tasks):
    run = lab.run(define_tasks(read_cell(2, "crawl")), time_limit=0.5)
    assert (run.effects, run.exception) == (["page 1 saved"], "TimeLimitExceeded")
