import pytest
from celery import Celery, chain

import lab
from tests.lessons.core_pool import ALL_CORES
from tests.lessons.helpers import assert_duration, read_cell

pytestmark = pytest.mark.slow

CORES_BY_CELL = {"before": 1, "after": ALL_CORES}


def run_crawl(define_tasks, *, child_count=2, replacements=None, **extra_pages):
    """Run the split crawl, and return the run with each page's result."""
    fetch, parse = define_tasks(read_cell(8, "two-tasks", replacements))
    cpu_worker = lab.Worker("prefork", concurrency=child_count)
    with lab.workers(io="gevent", cpu=cpu_worker, backend_latency=25) as live:
        namespace = {"lab": lab}
        exec(read_cell(8, "pages"), namespace)
        pages = namespace["pages"] | {
            page: lab.page_url(**options) for page, options in extra_pages.items()
        }
        results = {page: chain(fetch.s(url), parse.s()).delay() for page, url in pages.items()}
    return live.report, results


def test_unsplit_tasks_all_finish_and_fail(lesson):
    huge, *small = lesson["before"].report.tasks
    assert lesson["before"].answers == ["None"]
    assert huge.body_ran >= 3
    assert len(small) == 2
    for task in huge, *small:
        assert (task.effects, task.exception) == (["parsed"], "TimeLimitExceeded")
        assert task.writes[0].at > huge.starts[0].ended_at


def test_split_fetches_overlap_without_blocking_the_loop(lesson):
    run = lesson["after"].report
    fetches = [task.starts[0] for task in run.named("fetch")]
    assert [(attempt.queue, attempt.worker.pool, attempt.task.state) for attempt in fetches] == [
        ("io", "gevent", "SUCCESS")
    ] * 3
    assert max(attempt.started_at for attempt in fetches) < min(
        attempt.ended_at for attempt in fetches
    )
    assert run.findings == []


def test_only_the_split_parse_of_the_huge_page_fails(lesson):
    huge, *small = (task.starts[0] for task in lesson["after"].report.named("parse"))
    assert lesson["after"].answers == ["The two small pages"]
    assert (huge.queue, huge.worker.pool) == ("cpu", "prefork")
    assert (huge.effects, huge.task.exception) == ([], "TimeLimitExceeded")
    assert_duration(huge.duration, lesson["after"].report, minimum=0.95, maximum=1.5)
    for attempt in small:
        assert attempt.process is not huge.process
        assert attempt.ended_at < huge.stopped_at


def test_summary_compares_the_pages(lesson):
    rows = lesson["summary"].variables["rows"]
    assert [(row["Before"].split()[0], row["After"].split()[0]) for row in rows] == [
        ("FAILURE", "FAILURE"),
        ("FAILURE", "SUCCESS"),
        ("FAILURE", "SUCCESS"),
    ]


def test_return_value_goes_to_the_broker_and_the_backend(lesson):
    sent, stored = lesson["source"].text.split("mark_as_done")
    path, body = (
        int(row["Bytes of JSON"].replace(",", "")) for row in lesson["sizes"].variables["rows"]
    )
    assert "retval" in sent
    assert "retval" in stored
    assert path < 1000 < 3_000_000 <= body


def test_celery_routing_expiry_and_serializer_defaults():
    app = Celery(set_as_current=False, task_routes={"tasks.parse": {"queue": "cpu"}})
    assert app.amqp.router.route({}, "tasks.parse")["queue"].name == "cpu"
    assert app.amqp.router.route({}, "crawler.tasks.parse")["queue"].name == "celery"
    assert app.conf.result_expires.days == 1
    assert app.conf.task_serializer == app.conf.result_serializer == "json"


@pytest.mark.cores(1)
def test_with_one_child_the_small_pages_wait_and_succeed(define_tasks):
    run, results = run_crawl(define_tasks, child_count=1)
    huge, *small = (run.task(result.id) for result in results.values())
    assert [task.state for task in small] == ["SUCCESS"] * 2
    for task in small:
        assert task.starts[0].started_at > huge.starts[0].stopped_at


@pytest.mark.cores(1)
def test_failed_fetch_fails_the_rest_of_its_chain(define_tasks):
    run, results = run_crawl(define_tasks, slow={"drip": 3})
    assert results["slow"].state == "FAILURE"
    assert sum(len(task.starts) for task in run.named("parse")) == 3


@pytest.mark.cores(1)
def test_wrong_route_blocks_the_loop_again(define_tasks):
    run, _ = run_crawl(define_tasks, replacements={'"cpu"': '"io"', "1_000_000": "2_000_000"})
    huge = run.task("parse").starts[0]
    assert huge.worker.pool == "gevent"
    assert huge.duration >= 1.5
    assert [task.state for task in run.named("fetch")[1:]] == ["FAILURE", "FAILURE"]


@pytest.mark.cores(1)
def test_prefork_stops_the_unsplit_crawl_of_the_huge_page(define_tasks):
    url = lab.page_url("a", repeat=3_000_000, delay=0.2)
    run = lab.run(define_tasks(read_cell(8, "one-task")), args=[url], pool="prefork")
    assert (run.effects, run.exception) == ([], "TimeLimitExceeded")
