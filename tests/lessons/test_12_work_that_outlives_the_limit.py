import pytest

import lab
from tests.lessons.helpers import assert_clean, assert_duration

pytestmark = pytest.mark.slow

CORES_BY_CELL = {"processes": 1}

CLIENT_TASK_SOURCE = """
import http.client, socket, requests
from functools import cache
from urllib.parse import urlsplit

@cache
def get_client(kind):
    server = urlsplit(page_url())
    return {
        "socket": lambda: socket.create_connection((server.hostname, server.port)).makefile("rw"),
        "http": lambda: http.client.HTTPConnection(server.netloc),
        "requests": requests.Session,
        "redis": lambda: app.backend.client,
    }[kind]()

@app.task
def query(kind, name, delay):
    client, url = get_client(kind), page_url(name + "\\n", delay=delay)
    if kind == "socket":
        client.write(f"GET {url} HTTP/1.1\\r\\n\\r\\n")
        client.flush()
        while client.readline().strip():
            pass
        return client.readline().strip()
    if kind == "http":
        client.request("GET", url)
        return client.getresponse().read().decode().strip()
    if kind == "redis":
        return client.blpop("empty", delay) if delay else client.echo(name).decode()
    return client.get(url).text.strip()
"""


def test_greenlets_outlive_the_task(lesson):
    run = lesson["greenlets"].report
    assert lesson["greenlets"].answers == ["About 1 s", "Both"]
    assert (run.exception, run.kinds) == ("TimeLimitExceeded", {"outlived-limit"})
    assert all(effect.at > run.main.writes[0].at for effect in run.main.starts[0].effects)
    assert "getcurrent()" in lesson["source-timer"].text


def test_killall_stops_greenlets_and_an_executor_waits_for_them(lesson):
    killed, executor = lesson["tidy"].report
    assert lesson["tidy"].answers == ["After about 2 s"]
    assert (killed.effects, killed.state) == ([], "FAILURE")
    assert_clean(killed)
    assert sorted(executor.effects) == ["saved A", "saved B"]
    assert executor.exception == "TimeLimitExceeded"
    assert_duration(executor.main.starts[0].limit_interrupts[0].at, executor, maximum=1.5)


def test_only_run_with_a_list_stops_its_process(lesson):
    report = lesson["processes"].report
    assert lesson["processes"].answers == ["One"]
    assert len(report) == 8
    for run in report:
        assert run.exception == "TimeLimitExceeded"
        assert run.kinds == (set() if run.target == "run_list" else {"outlived-limit"})
        if (run.target, run.pool) == ("with_popen", "gevent"):
            assert run.result_after >= 2
        else:
            assert_duration(run.result_after, run, maximum=2)
    assert "process.kill()" in lesson["source-run"].text


def test_killing_the_group_works_on_both_pools(lesson):
    for run, exception in zip(lesson["group"].report, ["Timeout", "SystemExit"], strict=True):
        attempt = run.main.starts[0]
        assert attempt.exception == exception
        assert_clean(run)
        assert_duration(attempt.children[0].ended_at, run, maximum=1.7)


def test_next_task_reads_the_stale_reply(lesson):
    run = lesson["stale"].report
    assert lesson["stale"].answers == ["Alice's balance"]
    assert [task.state for task in run.tasks] == ["FAILURE", "SUCCESS"]
    assert_clean(run)


def test_closing_the_connection_discards_the_stale_reply(lesson):
    alice, bob = lesson["safe"].report.tasks
    assert (alice.exception, bob.result) == ("TimeLimitExceeded", "Bob's balance")
    assert "self.disconnect()" in lesson["source-redis"].text


def test_orphaned_greenlets_do_not_count_toward_concurrency(define_tasks):
    crawl, release = define_tasks("""
        import gevent

        def wait_for_release():
            while not scratch("release").exists():
                gevent.sleep(0.01)

        @app.task(time_limit=0.3)
        def crawl():
            gevent.spawn(wait_for_release).join()

        @app.task
        def release():
            scratch("release").touch()
    """)
    with lab.workers(worker=lab.Worker(concurrency=1)) as live:
        crawl.delay()
        release.delay()
    first, second = live.report.attempts
    assert second.started_at < first.children[0].ended_at


def test_requests_and_redis_recover_but_http_client_does_not(define_tasks):
    query, kinds = define_tasks(CLIENT_TASK_SOURCE), ["requests", "redis", "http"]
    with lab.workers() as live:
        for kind in kinds:
            query.apply_async([kind, "Alice", 1], time_limit=0.5)
        live.wait()
        for kind in kinds:
            query.delay(kind, "Bob", 0)
    assert [task.exception or task.result for task in live.report.tasks] == [
        *["TimeLimitExceeded"] * 3,
        *["Bob", "Bob", "CannotSendRequest"],
    ]


@pytest.mark.parametrize(
    ("limit", "expected_reply"), [("time_limit", "Bob"), ("soft_time_limit", "Alice")]
)
def test_socket_lives_as_long_as_the_prefork_child(define_tasks, limit, expected_reply):
    query = define_tasks(CLIENT_TASK_SOURCE)
    with lab.workers(worker=lab.Worker("prefork", concurrency=1)) as live:
        query.apply_async(["socket", "Alice", 1], **{limit: 0.5})
        live.wait()
        query.delay("socket", "Bob", 0)
    assert live.report.tasks[1].result == expected_reply


def test_os_system_and_joined_greenlets_outlive_the_limit_but_prefork_kills_threads(define_tasks):
    system, threads, joins = define_tasks("""
        import os, time, gevent
        from concurrent.futures import ThreadPoolExecutor

        def download():
            time.sleep(1.2)
            effect("saved")

        @app.task(time_limit=0.5)
        def system():
            os.system("sleep 1.2")

        @app.task(time_limit=0.5)
        def threads():
            with ThreadPoolExecutor() as executor:
                executor.submit(download).result()

        @app.task(time_limit=0.5)
        def joins():
            jobs = [gevent.spawn(download)]
            try:
                gevent.joinall(jobs)
            finally:
                gevent.joinall(jobs)
    """)
    blocked, joined = lab.run(system, joins)
    assert "loop-blocked" in blocked.kinds
    assert (joined.effects, joined.state) == (["saved"], "FAILURE")
    assert joined.result_after >= 1.2
    orphaned, died = lab.run(system, threads, pool="prefork")
    assert "outlived-limit" in orphaned.kinds
    assert (died.effects, died.main.starts[0].died) == ([], True)
