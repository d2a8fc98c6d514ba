"""Repeated timeouts leave the objects that tasks share usable."""

import random

import pytest

import lab
from tests.integration.guard_libraries.support import HARD_TIMEOUT, SOFT_TIMEOUT, TASKS_DIRECTORY
from tools.harness.guard_worker import GuardWorker

pytestmark = pytest.mark.slow

TASKS_FILE = TASKS_DIRECTORY / "shared_state_tasks.py"


@pytest.fixture(scope="module")
def worker(tmp_path_factory):
    with GuardWorker(TASKS_FILE, tmp_path_factory.mktemp("project"), latency_ms=0) as worker:
        yield worker


def generate_limits(count, minimum_seconds, maximum_seconds):
    generator = random.Random(count)
    return [generator.uniform(minimum_seconds, maximum_seconds) for _ in range(count)]


def test_httpx_pool_keeps_its_connections(worker):
    url = lab.page_url("body")
    assert worker.run_task("use_every_connection", url).result == ["body"] * 10
    tasks = [
        worker.send_task("fetch_forever", url, time_limit=limit)
        for limit in generate_limits(200, 0.01, 0.03)
    ]
    assert {task.wait_for_result().outcome for task in tasks} == {HARD_TIMEOUT}
    assert worker.run_task("use_every_connection", url).result == ["body"] * 10


def test_saturated_httpx_pool_keeps_its_connections(tmp_path):
    """The server is slow, so most tasks time out while they wait for a connection."""
    with GuardWorker(TASKS_FILE, tmp_path, concurrency=100, latency_ms=0) as worker:
        tasks = [
            worker.send_task("fetch_forever", lab.page_url(delay=0.2), time_limit=limit)
            for limit in generate_limits(400, 0.05, 0.5)
        ]
        assert {task.wait_for_result().outcome for task in tasks} == {HARD_TIMEOUT}
        worker.run_task("wait_for_fetches")
        assert worker.run_task("use_every_connection", lab.page_url("body")).result == ["body"] * 10


def test_lock_is_released_when_loop_is_in_except_block(worker):
    for limit in generate_limits(40, 0.01, 0.02):
        assert worker.run_task("count_in_except_block", time_limit=limit).outcome == HARD_TIMEOUT
        assert worker.run_task("is_lock_held").result is False


def test_cachetools_cache_stays_consistent(worker):
    tasks = [
        worker.send_task("fill_cache_forever", time_limit=limit)
        for limit in generate_limits(150, 0.005, 0.02)
    ]
    assert {task.wait_for_result().outcome for task in tasks} == {HARD_TIMEOUT}
    assert worker.run_task("replace_cache_contents").result == 0


def test_import_completes_before_soft_limit_is_raised(worker):
    task = worker.run_task("import_pandas_then_wait", soft_time_limit=0.3)
    assert (task.outcome, task.labels) == (SOFT_TIMEOUT, ["imported"])
    assert worker.run_task("sum_with_pandas", [1, 2]).result == 3
