"""The code on the fixes page is run unchanged, with shorter limits."""

import sqlite3
from contextlib import closing

import pytest
from celery import chain

import lab
from lab.polling import wait_until
from tests.docs.pages import markdown_parsing
from tests.docs.pages.scenario import Scenario
from tools.measurements.workers import BACKEND_LATENCY_MS, POOLS

PYTHON_BLOCKS = markdown_parsing.extract_titled_blocks("explain/fixes.md")
INSERT_STATEMENT = PYTHON_BLOCKS.pop("The second run changes nothing")
# The page's tasks are routed to the queues `io` and `cpu`.
QUEUES = {pool: pool for pool in POOLS} | {"gevent": "io", "prefork": "cpu"}
slow = pytest.mark.slow
# A URL is the arguments of `page_url`. A page is the number of seconds that it takes to parse.
STUBS_SOURCE = """
import ctypes, time
import requests
from celery import Celery
from celery.exceptions import TimeLimitExceeded
from lab import burn, effect, page_url, scratch
from lab.polling import wait_until

app = Celery("fixes")

def download(url):
    if url == "broken":
        raise ConnectionError
    return requests.get(page_url(**url), timeout=2 if "drip" in url else None).text

def store(page):
    scratch("page").write_text(page)
    return "page"

def load(key):
    return float(scratch(key).read_text())

def extract(page):
    if page == "hold the GIL":
        ctypes.PyDLL(None).usleep(1_500_000)
    elif page == "wait for release":
        wait_until(scratch("release").exists, 60)
        scratch("extracted").touch()
    else:
        burn(page)

def save(row):
    effect("saved")

def cached(url):
    return "cached"

def release(url):
    effect("released")

@app.task(autoretry_for=(TimeLimitExceeded,), default_retry_delay=0)
def sleep_with_autoretry():
    time.sleep(60)

@app.task
def download_dripping_page():
    return download({"drip": 2.5, "repeat": 25})
"""


@pytest.fixture(scope="module")
def scenario(tmp_path_factory):
    file = tmp_path_factory.mktemp("fixes") / "fixes.py"
    file.write_text("\n".join([STUBS_SOURCE, *PYTHON_BLOCKS.values()]))
    workers = {queue: pool for pool, queue in QUEUES.items()}
    workers["io"] = lab.Worker("gevent", concurrency=20)
    workers["cpu"] = lab.Worker("prefork", concurrency=5)
    options = {"backend_latency": BACKEND_LATENCY_MS, "max_seconds": 180}
    with lab.workers(file, **options, **workers) as session:
        scenario = Scenario(session)
        send = scenario.send
        parse = session.task("parse").s().set(time_limit=1)
        scenario.results["parse"] = chain(session.task("fetch").s({"text": "60"}), parse).delay()
        stalled_url = {"delay": 60}
        send("hard limit", "io", "lookup", stalled_url, time_limit=1, soft_time_limit=0.5)
        send("soft limit", "cpu", "lookup", stalled_url, soft_time_limit=1)
        send("broken", "io", "lookup", "broken")
        send("own timer", "io", "fetch_or_cached", {"drip": 60, "repeat": 600}, 0.3)
        send("Celery's timer", "io", "fetch_or_cached", stalled_url, 60, time_limit=1)
        send("dripping", "io", "download_dripping_page")
        send("process", "io", "in_a_process", ["sleep", "60"], time_limit=2)
        for queue in "io", "cpu":
            send(f"autoretry on {queue}", queue, "sleep_with_autoretry", time_limit=1)
        send("thread", "io", "in_a_thread", "wait for release", time_limit=1)
        scenario.wait_for_state("thread", "FAILURE")
        session.scratch("release").touch()
        scenario.thread_finished = wait_until(session.scratch("extracted").exists, 60)
        session.wait()

        # These block the event loop, so each runs alone on its worker.
        send("yielding", "io", "parse_politely", [0.1] * 30, time_limit=0.3)
        session.wait()
        for pool, queue in QUEUES.items():
            send(f"deadline on {pool}", queue, "parse_all", [0.1] * 30, 0.25)
        session.wait()
        send("GIL", "io", "in_a_thread", "hold the GIL", time_limit=1)
    return scenario


@slow
def test_the_split_parse_is_stopped_on_prefork(scenario):
    task = scenario["parse"]
    assert task.starts[0].worker.pool == "prefork"
    assert (task.exception, task.effects) == ("TimeLimitExceeded", [])


@slow
def test_the_fallback_propagates_limits_and_always_cleans_up(scenario):
    assert scenario["hard limit"].exception == "TimeLimitExceeded"
    assert scenario["soft limit"].exception == "SoftTimeLimitExceeded"
    assert scenario["broken"].result == "cached"
    for name in "hard limit", "soft limit", "broken":
        assert scenario[name].effects == ["released"]


@slow
@pytest.mark.parametrize("pool", POOLS)
def test_a_checked_deadline_stops_between_steps_on_every_pool(scenario, pool):
    task = scenario[f"deadline on {pool}"]
    assert task.state == "SUCCESS"
    assert task.body_ran >= 0.25
    # Each step takes at least 0.1 s, so load can only reduce the count.
    assert len(task.effects) <= 3


@slow
def test_yielding_between_steps_lets_the_limit_fire(scenario):
    assert scenario["yielding"].exception == "TimeLimitExceeded"
    assert len(scenario["yielding"].effects) <= 4


@slow
def test_a_thread_continues_after_the_task_has_failed(scenario):
    assert scenario["thread"].exception == "TimeLimitExceeded"
    assert scenario.thread_finished


@slow
def test_a_thread_that_holds_the_gil_delays_the_limit(scenario):
    assert scenario["GIL"].body_ran >= 1.5


@slow
def test_subprocess_run_kills_its_process_on_a_timeout(scenario):
    task = scenario["process"]
    (process,) = (child for child in task.starts[0].children if child.kind == "subprocess")
    assert task.exception == "TimeLimitExceeded"
    # Unless it is killed, `sleep 60` takes the full 60 s.
    assert process.ended_at - process.started_at < 59


@slow
def test_a_read_timeout_does_not_stop_a_dripping_response(scenario):
    assert scenario["dripping"].state == "SUCCESS"
    assert scenario["dripping"].body_ran > 2


@slow
def test_an_own_timer_stops_a_dripping_response_and_propagates_the_limit(scenario):
    assert scenario["own timer"].result == "cached"
    assert scenario["Celery's timer"].exception == "TimeLimitExceeded"


@slow
@pytest.mark.parametrize("queue", ["io", "cpu"])
def test_autoretry_does_not_retry_a_hard_limit(scenario, queue):
    task = scenario[f"autoretry on {queue}"]
    assert (task.exception, len(task.attempts)) == ("TimeLimitExceeded", 1)


def test_the_insert_is_idempotent():
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE pages (url UNIQUE, title)")
        for title in "first", "second":
            database.execute(INSERT_STATEMENT, {"url": "/", "title": title})
        assert database.execute("SELECT title FROM pages").fetchall() == [("first",)]
