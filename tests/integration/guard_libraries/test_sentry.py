"""The guard under Sentry, whose wrappers discard every exception raised inside them."""

import random

import pytest

from tests.integration.guard_libraries.support import HARD_TIMEOUT, TASKS_DIRECTORY
from tools.harness.guard_worker import GuardWorker

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def worker(tmp_path_factory):
    directory = tmp_path_factory.mktemp("project")
    with GuardWorker(TASKS_DIRECTORY / "sentry_tasks.py", directory, latency_ms=0) as worker:
        assert {"celery", "django", "logging"} <= set(worker.run_task("list_integrations").result)
        yield worker


def test_no_soft_limit_is_lost_in_django_integration(worker):
    generator = random.Random(1)
    tasks = [
        worker.send_task("query_until_soft_limit", soft_time_limit=generator.uniform(0.02, 0.03))
        for _ in range(150)
    ]
    assert [task.wait_for_result().result for task in tasks] == [True] * 150


def test_hard_timeout_is_one_event_with_task_and_stack(worker):
    worker.run_task("take_events")
    task = worker.run_task("wait_for_supplier", time_limit=0.1)
    assert task.outcome == HARD_TIMEOUT
    events = worker.run_task("take_events").result
    (event,) = (event for event in events if event.get("logger") == "celery.guard")

    assert event["tags"]["celery_task_id"] == event["extra"]["task_id"] == task.id
    assert event["extra"]["task_name"] == "wait_for_supplier"
    frames = event["exception"]["values"][-1]["stacktrace"]["frames"]
    assert "time.sleep(600)" in [frame.get("context_line", "").strip() for frame in frames]
