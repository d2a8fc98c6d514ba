import pytest

import lab
from tests.lessons.helpers import assert_duration, read_cell

pytestmark = pytest.mark.slow

CORES_BY_CELL = {"late": 1, "innocent": 1, "ping": 1, "prefork": 1}


def get_attempts(run):
    return run.task("fetch").starts[0], run.task("parse").starts[0]


def test_late_fetch_waits_for_the_parse_and_then_succeeds(lesson):
    run = lesson["late"].report
    fetch, parse = get_attempts(run)
    assert lesson["late"].answers == ["Almost 3 s", "SUCCESS"]
    assert parse.started_at < fetch.sent_at < parse.ended_at <= fetch.started_at
    assert_duration(fetch.duration, run, maximum=1)
    assert fetch.ended_at - fetch.sent_at > 3
    assert run.kinds == {"loop-blocked", "starved"}


def test_running_fetch_saves_its_page_and_fails(lesson):
    run = lesson["innocent"].report
    fetch, parse = get_attempts(run)
    assert lesson["innocent"].answers == ["FAILURE", "SUCCESS"]
    assert (fetch.finished, run.effects, run.exception) == (
        True,
        ["page saved"],
        "TimeLimitExceeded",
    )
    assert fetch.ended_at > parse.ended_at > fetch.get_deadline("hard") + 2
    assert "starved" in run.kinds


def test_log_reports_the_timeout_for_the_fetch(lesson):
    error, success = sorted(lesson["log"].text.splitlines())
    assert error.startswith("Hard time limit (1s) exceeded for tasks.fetch")
    assert success.startswith("Task tasks.parse")
    assert "succeeded" in success


def test_ping_goes_unanswered_only_during_the_parse(lesson):
    assert lesson["ping"].answers == ["No"]
    assert lesson["ping"].variables["pings"] == {"Before": True, "During": False, "After": True}


def test_concurrency_is_the_size_of_a_greenlet_pool(lesson):
    assert "self.Pool(self.limit)" in lesson["source"].text


def test_prefork_serves_fetches_and_a_ping_during_the_parse(lesson):
    run = lesson["prefork"].report
    parse = run.task("parse").starts[0]
    (ping,) = run.marks
    assert lesson["prefork"].answers == ["Both"]
    assert ping.label == "ping answered"
    assert parse.started_at < ping.at < parse.ended_at
    for fetch in run.named("fetch"):
        assert_duration(fetch.waited, run, maximum=0.5)
        assert fetch.writes[0].at < parse.ended_at


@pytest.mark.cores(1)
def test_fetches_fail_despite_higher_concurrency_and_a_limit_on_the_parse(define_tasks):
    replacements = {"@app.task\n": "@app.task(time_limit=1)\n", "burn(3)": "burn(1.5)"}
    fetch, parse = define_tasks(read_cell(3, "tasks", replacements))
    with lab.workers(crawler=lab.Worker("gevent", concurrency=1000), backend_latency=25) as live:
        for result in [fetch.delay() for _ in range(3)]:
            live.wait_until_started(result)
        live.wait(0.1)
        live.wait_until_started(parse.delay())
        fetch.delay()
    *in_flight, late = live.report.named("fetch")
    blocking_attempt = live.report.task("parse").starts[0]
    assert [task.state for task in in_flight] == ["FAILURE"] * 3
    for task in in_flight:
        assert_duration(task.writes[0].at - blocking_attempt.ended_at, live.report, maximum=1)
    assert (
        late.starts[0].started_at >= blocking_attempt.ended_at >= blocking_attempt.started_at + 1.5
    )


@pytest.mark.cores(1)
def test_threads_pool_runs_the_fetch_during_the_parse(define_tasks):
    fetch, parse = define_tasks(read_cell(3, "tasks", {"burn(3)": "burn(2)"}))
    with lab.workers(crawler=lab.Worker("threads", concurrency=8)) as live:
        live.wait_until_started(parse.delay())
        fetch.delay()
    fetch_attempt, parse_attempt = get_attempts(live.report)
    assert fetch_attempt.finished
    assert fetch_attempt.ended_at < parse_attempt.ended_at


@pytest.mark.cores(1)
def test_only_prefork_stops_the_parse(define_tasks):
    _, parse = define_tasks(read_cell(3, "tasks"))
    runs = lab.run(parse, pool=["gevent", "prefork"], time_limit=1)
    assert [run.finished for run in runs] == [True, False]
