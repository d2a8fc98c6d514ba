"""The same overruns under the time limits of Dramatiq, RQ, asyncio and Trio."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from lab.errors import LabError
from lab.runner.runtime import get_runtime
from tools.harness import ROOT
from tools.measurements import limits, markdown, store, workloads

WORKLOAD_NAMES = ("wait", "compute", "except_exception", "bare_except")
# RQ's limit must be a whole number of seconds.
_TIMING = workloads.Timing(limit=1, work=1.8)


def measure(expected: store.Rows | None = None) -> store.Result:
    redis = get_runtime().get_redis_server(private=True)
    redis.check_health()
    runners = {
        "Dramatiq, threads": ["dramatiq_runner", "threads", redis.url],
        "Dramatiq, gevent": ["dramatiq_runner", "gevent", redis.url],
        "RQ": ["rq_runner", redis.url],
        "asyncio": ["async_runner", "asyncio"],
        "Trio": ["async_runner", "trio"],
    }

    def measure_system(system: str) -> store.Rows:
        timings = {
            name: workloads.LOAD_TOLERANT_TIMINGS[expected[system][name]["outcome"]]
            if expected
            else _TIMING
            for name in WORKLOAD_NAMES
        }
        return _run_runner(runners[system], timings)

    with ThreadPoolExecutor(len(runners)) as executor:
        rows = dict(zip(runners, executor.map(measure_system, runners), strict=True))
    return store.build_result(rows, "Dramatiq", "RQ", "Trio", "gevent")


def _run_runner(argv: list[str], timings: dict[str, workloads.Timing]) -> store.Rows:
    module, *arguments = argv
    process = subprocess.run(
        [sys.executable, "-m", f"tools.measurements.runners.{module}", *arguments],
        input=json.dumps(timings),
        cwd=ROOT,
        capture_output=True,
        text=True,
        timeout=180,
    )
    results = dict(map(json.loads, process.stdout.splitlines()))
    if process.returncode or results.keys() != timings.keys():
        raise LabError(
            f"{module} exited with status {process.returncode} after reporting "
            f"{len(results)} of {len(timings)} workloads:\n{process.stderr}"
        )
    return {name: results[name] for name in timings}


def load_outcomes() -> dict[str, list[str]]:
    """Return each system's stored outcomes, Celery's included, in `WORKLOAD_NAMES` order."""
    celery_rows = [store.load_rows("limits")[f"time_limit {name}"] for name in WORKLOAD_NAMES]
    outcomes = {
        f"Celery, {pool}": [limits.parse_cell(row[pool])[0] for row in celery_rows]
        for pool in ("prefork", "gevent")
    }
    for system, results in store.load_rows("systems").items():
        outcomes[system] = [results[name]["outcome"] for name in WORKLOAD_NAMES]
    return outcomes


def render_table() -> str:
    table = markdown.format_table(
        ["System", *(workloads.TITLES[name] for name in WORKLOAD_NAMES)],
        ([system, *map(markdown.format_outcome, row)] for system, row in load_outcomes().items()),
    )
    method = (
        f"A {_TIMING.limit} s limit and {_TIMING.work} s of work; Celery's rows are its hard "
        f"limit, at {limits.TIMING.limit} s and {limits.TIMING.work} s. Dramatiq and RQ run their "
        "own workers on a real Redis, with Dramatiq's watcher looking every 20 ms in place of "
        "every second. Except on asyncio and Trio, the two tasks that catch sleep 20 ms at a time."
    )
    return table + markdown.format_caption("systems", method)
