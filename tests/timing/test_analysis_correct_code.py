"""On an idle machine, correct code also has none of the findings that a delay can cause."""

import pytest

import lab
from lab.analysis import TOLERANCE_SECONDS
from tests.integration.analysis.scenarios import CORRECT, CORRECT_TASKS, start_session
from tools.harness.cpu_waits import subtract_cpu_waits

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("pool", "task_names"), CORRECT_TASKS.items(), ids=list(CORRECT_TASKS))
def test_correct_code_is_clean(pool, task_names):
    with start_session(CORRECT, lab.Worker(pool, concurrency=len(task_names))) as session:
        for name in task_names:
            session.task(name).delay()
            session.wait(0.15)  # The worker handles one timeout before the next is due.
    assert (session.report.verdict, session.report.reason) == ("clean", None), str(session.report)


def test_late_prefork_signal_is_not_attributed_to_the_subprocess():
    """The parent stores the failure twice before it signals, so a slow backend delays the task."""
    report = lab.run(f"{CORRECT}:subprocess_run", pool="prefork", backend_latency=100)
    (attempt,) = report.main.starts
    assert attempt.children[0].ended_at > attempt.get_deadline("hard") + TOLERANCE_SECONDS
    assert report.findings == []


def test_guard_stops_a_cpu_loop_promptly_under_the_probe():
    (outcome,) = lab.run("cpu-loop", guard=True, time_limit=0.3)
    assert subtract_cpu_waits(outcome.body_ran, outcome) < 0.7
