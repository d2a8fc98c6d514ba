"""Interrupt thousands of tasks at random points, beside healthy tasks that share their objects."""

import random
import re
from pathlib import Path

import pytest

import lab
from celery_timeout_agent import guard
from lab.runner.runtime import get_runtime
from tests.integration.guard_libraries.support import (
    HARD_TIMEOUT,
    SOFT_TIMEOUT,
    TASKS_DIRECTORY,
    UNREACHED_SECONDS,
)
from tools.harness.guard_worker import GuardWorker

SEED = 11
INTERRUPT_COUNT = 5000  # As stated in docs/guard.md.
ROUND_COUNT = 5
CONCURRENCY = 16
LIMIT_RANGE_SECONDS = 0.0005, 0.01
# A loop blocks the worker until it is interrupted, so loops determine the test's duration.
LOOP_FRACTION = 0.04
HEALTHY_FRACTION = 0.25
INTACT_STATE = {
    "violations": [],
    "free_httpx_connections": 3,
    "free_requests_connections": 3,
    "free_redis_connections": 3,
    "checked_out_sqlalchemy_connections": 0,
    "cache_size_after_expiry": 0,
    "held_locks": 0,
    "total_balance": 0,
    "unexported_spans": 0,
}
LIBRARY_NAMES = re.compile(
    r"httpx|httpcore|urllib3|sqlalchemy|redis|cachetools|sentry|opentelemetry"
    r"""|["'`]requests|import requests""",
    re.IGNORECASE,
)


def send_interrupted_task(worker, generator):
    """Send a task that runs until its limit. Return it with its expected result or outcome."""
    seed, limit = generator.getrandbits(48), generator.uniform(*LIMIT_RANGE_SECONDS)
    activity = "loop" if generator.random() < LOOP_FRACTION else "wait"
    soft_limit_only = {"soft_time_limit": limit, "time_limit": UNREACHED_SECONDS}
    # Formatting a failure's traceback is expensive, so most tasks handle the soft limit.
    weights, scenarios = zip(
        (10, ("return", soft_limit_only, seed)),
        (1, ("raise", soft_limit_only, SOFT_TIMEOUT)),
        (5, ("raise", {"time_limit": limit}, HARD_TIMEOUT)),
        (1, ("return", {"time_limit": limit}, HARD_TIMEOUT)),
        (2, ("continue", {"soft_time_limit": limit, "time_limit": 3 * limit}, HARD_TIMEOUT)),
        strict=True,
    )
    ((handling, limits, expected),) = generator.choices(scenarios, weights)
    return worker.send_task("run_until_interrupted", seed, activity, handling, **limits), expected


def send_healthy_task(worker, generator):
    seed = generator.getrandbits(48)
    limits = {"soft_time_limit": UNREACHED_SECONDS - 1, "time_limit": UNREACHED_SECONDS}
    return worker.send_task("run_healthy", seed, **limits), seed


def run_round(worker, generator, interrupted_task_count):
    """Run interrupted and healthy tasks together, and check each outcome and the shared state."""
    expectations = []
    for _ in range(interrupted_task_count):
        expectations.append(send_interrupted_task(worker, generator))
        if generator.random() < HEALTHY_FRACTION:
            expectations.append(send_healthy_task(worker, generator))
    for task, expected in expectations:
        task.wait_for_result()
        assert (task.result if task.state == "SUCCESS" else task.outcome) == expected, task.log
    assert worker.run_task("inspect_shared_state").result == INTACT_STATE
    return worker.run_task("measure_resources").result


@pytest.mark.slow
def test_interrupts_leak_nothing_and_damage_no_shared_state(tmp_path):
    generator = random.Random(SEED)
    with GuardWorker(
        TASKS_DIRECTORY / "stress_tasks.py",
        tmp_path,
        concurrency=CONCURRENCY,
        latency_ms=0,
        # On an overloaded machine a task could outlive the grace, and run during the inspection.
        guard_options={"grace": UNREACHED_SECONDS},
        # By default each task's greenlet creates its own result backend and connection.
        celery_config={"result_backend_thread_safe": True},
        redis_url=get_runtime().get_redis_server(private=True).url,
        http_url=lab.page_url().partition("?")[0],
    ) as worker:
        measurements = [
            run_round(worker, generator, INTERRUPT_COUNT // ROUND_COUNT) for _ in range(ROUND_COUNT)
        ]
    # The first rounds fill the caches of Python, Celery and the libraries.
    baseline, final = measurements[-3], measurements[-1]

    interrupt_counts = {name: count for name, count in final["counts"].items() if "limit" in name}
    assert sum(interrupt_counts.values()) >= INTERRUPT_COUNT
    assert len(interrupt_counts) == 4 and min(interrupt_counts.values()) >= 50
    assert final["counts"]["sentry envelopes"] and final["counts"]["exported spans"]
    log_lines = (tmp_path / "shared.log").read_text().splitlines()
    assert log_lines and all(len(set(line.split())) == 1 for line in log_lines)

    for name in "greenlets", "threads", "exceptions", "file_descriptors":
        assert final[name] <= baseline[name] + 2 * CONCURRENCY, name
    interrupts_since_baseline = 2 * INTERRUPT_COUNT // ROUND_COUNT
    assert final["objects"] - baseline["objects"] < interrupts_since_baseline
    assert final["allocated_blocks"] < 1.01 * baseline["allocated_blocks"]


def test_guard_source_names_no_library_of_the_stress_test():
    """`logging` is not checked, because the guard writes its own records with it."""
    source_files = list(Path(guard.__file__).parent.glob("**/*.py"))
    assert len(source_files) > 1
    matches = {path.name: LIBRARY_NAMES.findall(path.read_text()) for path in source_files}
    assert {name: found for name, found in matches.items() if found} == {}
