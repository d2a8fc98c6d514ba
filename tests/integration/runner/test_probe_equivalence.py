"""The probe does not change outcomes, and its clock agrees with the task's."""

import pytest

import lab
from tests.integration.runner import baseline_cases
from tools.harness.core_table import CORE_TABLE


@pytest.mark.parametrize("pool", ["gevent", "prefork"])
def test_worker_without_the_probe_stores_the_states_of_the_core_table(tmp_path, pool):
    actual = {}
    with baseline_cases.start_baseline_worker(tmp_path, pool, latency_ms=25) as worker:
        for names in baseline_cases.CASE_GROUPS:
            results = {name: baseline_cases.send_case(worker, name) for name in names}
            for name, result in results.items():
                actual[name, pool] = baseline_cases.wait_for_result(worker, result)[:2]
    assert actual == {key: result[:2] for key, result in CORE_TABLE.items() if key[1] == pool}


def test_effect_times_agree_with_the_tasks_own_clock(define_tasks):
    task = define_tasks("""
        import time

        @app.task
        def mark_three_times():
            intervals = []
            for _ in range(3):
                before = time.monotonic()
                effect("mark")
                intervals.append((before, time.monotonic()))
                time.sleep(0.1)
            return intervals
    """)
    for outcome in lab.run(task, pool=["gevent", "prefork", "threads"]):
        pairs = list(zip(outcome.main.starts[0].effects, outcome.result, strict=True))
        # One offset between the two clocks must put every effect within its own call, to 1 ms.
        min_offset = max(before - effect.at for effect, (before, _) in pairs)
        max_offset = min(after - effect.at for effect, (_, after) in pairs)
        assert min_offset < max_offset + 0.001, outcome.pool
