"""The core cases end on time, with and without the probe."""

import json

import pytest

import lab
from lab import cases
from tests.integration.runner import baseline_cases
from tools.harness.command import run_celery_lab
from tools.harness.core_table import find_mismatches
from tools.harness.cpu_waits import subtract_cpu_waits

pytestmark = pytest.mark.slow


def test_demo_results_are_on_time(tmp_path):
    process = run_celery_lab("demo", "--json", cwd=tmp_path)
    assert find_mismatches(json.loads(process.stdout)["runs"]) == []


@pytest.mark.parametrize("pool", ["gevent", "prefork"])
def test_probe_changes_the_time_of_a_result_by_less_than_150_ms(tmp_path, pool):
    with baseline_cases.start_baseline_worker(tmp_path, pool, latency_ms=2) as worker:
        # Prefork's parent enforces limits one after another, so its cases must not overlap.
        groups = baseline_cases.CASE_GROUPS if pool == "gevent" else [[name] for name in cases.CORE]
        for names in groups:
            results = [baseline_cases.send_case(worker, name) for name in names]
            baselines = [baseline_cases.wait_for_result(worker, result) for result in results]
            for outcome, baseline in zip(lab.run(*names, pool=pool), baselines, strict=True):
                state, exception, seconds = baseline
                assert (outcome.state, outcome.exception) == (state, exception)
                assert outcome.result_after > seconds - 0.15
                assert subtract_cpu_waits(outcome.result_after, outcome) < seconds + 0.15
