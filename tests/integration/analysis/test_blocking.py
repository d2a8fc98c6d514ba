"""Tasks that block the event loop are reported at the blocking line, with the tasks they delay."""

import psutil
import pytest

from tests.integration.analysis.scenarios import (
    FAULTY,
    assert_finding_location,
    cut_off,
    get_findings,
    release_commands,
    run_batches,
    start_session,
    wait_for_run,
)

BLOCKING_TASKS = [
    "cpu_after_io",
    "cpu_in_dependency",
    "yields_without_running_timers",
    "regex",
    "holds_the_gil",
    "releases_the_gil",
    "query",
    "c_sleep",
    "system",
]


@pytest.fixture(scope="module")
def outcome():
    """Run the tasks serially. With this latency, an overdue timer fires in the result's write."""
    batches = ([name] for name in ["cpu_loop", *BLOCKING_TASKS])
    return run_batches(FAULTY, "gevent", *batches, backend_latency=100)


@pytest.mark.parametrize("task_name", BLOCKING_TASKS)
def test_blocking_line_is_reported(outcome, task_name):
    assert_finding_location(outcome, task_name, "loop-blocked")


def test_blocking_line_is_reported_on_eventlet():
    outcome = run_batches(FAULTY, "eventlet", ["cpu_after_io"])
    assert_finding_location(outcome, "cpu_after_io", "loop-blocked")


def test_cpu_bound_task_finishes_and_then_fails(outcome):
    assert_finding_location(outcome, "cpu_loop", "finished-but-failed")


def test_subprocess_of_os_system_outlives_the_limit(outcome):
    assert_finding_location(outcome, "system", "outlived-limit")


def test_stack_at_limit_ends_at_the_blocking_line(outcome):
    (frame,) = outcome.task("cpu_after_io").starts[0].stack_at_limit
    assert frame.function == "cpu_after_io"
    assert "# here" in frame.source


@pytest.mark.parametrize("task_name", ["stuck_in_c", "endless"])
def test_endless_task_is_cut_off_and_its_line_is_reported(task_name):
    with start_session(FAULTY, "gevent") as session:
        session.wait_until_started(session.task(task_name).delay())
        worker = psutil.Process(session.pid("worker"))
        cpu_deadline = worker.cpu_times().user + 0.4
        wait_for_run(session, lambda _: worker.cpu_times().user > cpu_deadline)
        cut_off(session)
    (outcome,) = session.report
    assert outcome.cut_off == "The run was cut off after 60 s."
    assert (outcome.state, outcome.finished) == ("PENDING", False)
    assert outcome.body_ran > 0.3
    assert_finding_location(outcome, task_name, "loop-blocked")
    assert "cut off by the lab" in outcome.timeline().svg()


@pytest.fixture(scope="module", params=["gevent", "eventlet"])
def starved_outcome(request):
    with start_session(FAULTY, request.param) as session:
        session.task("blocks_repeatedly").delay()
        session.task("suspended_neighbor").delay()
        session.wait()
        session.wait_until_started(session.task("system").delay())
        session.task("queued_neighbor").delay()
        session.wait(0.5)
        release_commands(session)
    return session.report[0]


@pytest.mark.parametrize(
    ("task_name", "blocking_task_name", "delay"),
    [
        ("suspended_neighbor", "blocks_repeatedly", "could not resume"),
        ("queued_neighbor", "system", "s to start"),
    ],
)
def test_delayed_task_is_reported_as_starved(starved_outcome, task_name, blocking_task_name, delay):
    assert_finding_location(starved_outcome, task_name, "starved", blocking_task_name)
    assert any(delay in finding.message for finding in get_findings(starved_outcome, task_name))
    blocking_findings = get_findings(starved_outcome, blocking_task_name)
    assert "starved" not in {finding.kind for finding in blocking_findings}
