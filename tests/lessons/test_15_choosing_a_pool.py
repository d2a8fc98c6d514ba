"""Assert only limits on throughput and large differences, which also hold on one core."""

import os

import pytest

import lab
from lab.polling import wait_until
from tests.lessons.core_pool import ALL_CORES
from tests.lessons.helpers import read_cell

pytestmark = pytest.mark.slow

CORES_BY_CELL = {"io": 1, "cpu": ALL_CORES, "pool-limit": 1}

HIGH_CONCURRENCY_POOLS = "threads", "gevent", "eventlet"


def get_column(rows, heading):
    return {row["Pool"]: row[heading] for row in rows}


def test_concurrency_determines_io_bound_throughput(lesson):
    rows = lesson["io"].variables["waiting"]
    rate, latency = get_column(rows, "Tasks/s"), get_column(rows, "Median latency, s")
    assert lesson["io"].answers == ["solo", "prefork"]
    assert {task.state for run in lesson["io"].report for task in run.tasks} == {"SUCCESS"}
    assert rate["solo"] < 10 and rate["prefork"] < 40
    for pool in "prefork", *HIGH_CONCURRENCY_POOLS:
        assert rate[pool] > rate["solo"]
        assert latency[pool] < latency["solo"]


def test_higher_concurrency_overlaps_fetches_without_shortening_them(lesson):
    def count_peak_concurrency(run):
        spans = [(attempt.started_at, attempt.ended_at) for attempt in run.attempts]
        return max(sum(start <= at < end for start, end in spans) for at, _ in spans)

    report = lesson["io"].report
    assert count_peak_concurrency(report["prefork"]) <= 4
    assert all(count_peak_concurrency(report[pool]) > 4 for pool in HIGH_CONCURRENCY_POOLS)
    assert all(attempt.duration >= 0.1 for run in report for attempt in run.attempts)


def test_processes_cost_memory_and_concurrency_costs_connections(lesson):
    rows = lesson["io"].variables["waiting"]
    memory, connections = get_column(rows, "Memory, MB"), get_column(rows, "Redis connections")
    for pool in HIGH_CONCURRENCY_POOLS:
        assert memory["prefork"] > memory[pool]
        assert connections[pool] > connections["prefork"] > connections["solo"]


def test_only_prefork_can_use_a_second_core(lesson):
    cores = get_column(lesson["cpu"].variables["computing"], "Cores in use")
    assert lesson["cpu"].answers == ["One at most"]
    assert all(cores[pool] <= 1.01 for pool in ("solo", *HIGH_CONCURRENCY_POOLS))
    first, second = lesson["cpu"].report["prefork"].attempts[:2]
    assert first.process.pid != second.process.pid
    assert second.started_at < first.ended_at


def test_default_concurrency_ignores_the_pool(lesson):
    assert "if not self.concurrency:" in lesson["default-source"].text
    assert "pool" not in lesson["default-source"].text
    assert lesson["default"].variables["slots"] == os.cpu_count()


def test_broker_pool_trades_connections_for_waiting(lesson):
    five, ten, thirty = rows = lesson["pool-limit"].variables["limits"]
    assert five["Connections added"] < ten["Connections added"] < thirty["Connections added"]
    assert round(five["Connections added"] / 5) == 2
    for row in rows:
        assert row["30 crawls took, s"] >= 0.3 * 30 / row["broker_pool_limit"]
    # The wait is inside the body, which is what a time limit covers.
    assert max(task.body_ran for task in lesson["pool-limit"].report[0].named("crawl")) > 0.9


def test_concurrent_greenlets_each_create_a_producer_pool(define_tasks):
    burst = define_tasks("""
        import gc

        import gevent
        from kombu.pools import ProducerPool

        @app.task
        def burst(is_pool_created):
            gc.disable()
            if is_pool_created:
                app.producer_pool
            gevent.joinall([gevent.spawn(lambda: app.producer_pool) for _ in range(3)])
            return sum(type(value) is ProducerPool for value in gc.get_objects())
    """)
    precreated_count, concurrent_count = (
        lab.run(burst, args=[is_pool_created]).result for is_pool_created in (True, False)
    )
    assert precreated_count == 1 < concurrent_count


def test_each_greenlet_opens_a_connection_for_its_result(define_tasks):
    stored, ignored = define_tasks("""
        from celery.signals import task_postrun

        @task_postrun.connect
        def record_connection_count(task_id, **_):
            connection_count = app.backend.client.connection_pool._created_connections
            scratch(task_id).write_text(str(connection_count))

        @app.task
        def stored():
            return app.conf.broker_pool_limit, app.backend.client.client_id()

        @app.task(ignore_result=True)
        def ignored():
            pass
    """)
    with lab.workers(backend_latency=0) as live:

        def count_connections(task):
            results = [task.delay() for _ in range(15)]
            live.wait()
            return {int(live.scratch(result.id).read_text()) for result in results}

        assert count_connections(ignored) == {0}
        assert count_connections(stored) == {1}
    limits, clients = zip(*(task.result for task in live.report.named("stored")), strict=True)
    assert (set(limits), len(set(clients))) == ({10}, 15)


def test_reserved_task_waits_for_its_own_worker(lesson):
    run = lesson["prefetch"].report
    small = run.task("small_page")
    assert lesson["prefetch"].answers == ["The busy one, later"]
    assert run.marks[0].at < run.main.starts[0].ended_at <= small.starts[0].started_at
    assert small.waited > 2
    assert small.state == "SUCCESS"
    assert lesson["default"].variables["stats"]["prefetch_count"] == 4 * os.cpu_count()


def test_without_prefetch_the_new_worker_runs_the_task(lesson):
    run = lesson["no-prefetch"].report
    small = run.task("small_page").starts[0]
    assert small.worker.name == "helper"
    assert small.started_at < run.main.starts[0].ended_at


@pytest.mark.parametrize(("acks_late", "expected_worker"), [(False, "busy"), (True, "helper")])
def test_prefetch_multiplier_of_one_requires_acks_late(define_tasks, acks_late, expected_worker):
    big, small = define_tasks(f"""
        import time

        @app.task(acks_late={acks_late})
        def big():
            while not scratch("release").exists():
                time.sleep(0.01)

        @app.task
        def small():
            pass
    """)
    options = ["--prefetch-multiplier=1"]
    worker = lab.Worker("prefork", concurrency=1, queues=["celery"], options=options)
    with lab.workers(busy=worker) as live:
        live.wait_until_started(big.delay())
        result = small.delay()
        if acks_late:
            live.wait(1.1)  # A worker that may prefetch does so within one polling interval.
            live.start("helper", worker)
            live.wait_until_started(result)
        else:
            inspector = live.control.inspect(["busy@lab"], timeout=60)
            assert wait_until(lambda: inspector.reserved()["busy@lab"], 60, interval=0.1)
            live.start("helper", worker)
            live.wait(0.3)
        live.scratch("release").touch()
        result.get()
    assert live.report.task("small").starts[0].worker.name == expected_worker


def test_only_prefork_and_gevent_stop_the_big_page(define_tasks):
    big_page, _ = define_tasks(read_cell(15, "pages"))
    runs = lab.run(big_page, pool=["solo", "prefork", *HIGH_CONCURRENCY_POOLS], time_limit=1)
    assert [run.pool for run in runs if not run.finished] == ["prefork", "gevent"]
