"""Each symptom is provoked on a real worker, whose log must hold the lines that the page quotes."""

import re
import signal
from pathlib import Path

import pytest

import lab
from tests.docs.pages import markdown_parsing
from tests.docs.pages.scenario import Scenario
from tools.measurements.workers import BACKEND_LATENCY_MS

TASKS_FILE = Path(__file__).with_name("symptom_tasks.py")
SECTIONS = markdown_parsing.extract_sections("symptoms.md")
REQUEUE_ON_TIMEOUT = {"task_acks_on_timeout": False}
slow = pytest.mark.slow


def assert_logged(anchor, log, block_index=0):
    """Assert that the lines which a section quotes are whole messages of `log`, in order."""
    block = re.findall(r"```text\n(.*?)```", SECTIONS[anchor], re.S)[block_index]
    for line in block.splitlines():
        # The page shows a duration such as `1.…s`. Load can lengthen it.
        message = re.escape(re.sub(r"\d\.…s", "….…s", line)).replace("…", r"[\w-]+")
        match = re.search(rf"^(\[.*?\] )?{message}$", log, re.M)
        assert match, f"no {line!r} in the rest of the log:\n{log}"
        log = log[match.end() :]


def revoke_running_task(scenario, name, queue):
    scenario.send(name, queue, "poll", "swallow_until_released")
    scenario.wait_for_file(name, "entered")
    control, destination = scenario.session.control, [f"{queue}@lab"]
    control.revoke(scenario.results[name].id, terminate=True, destination=destination)
    # A worker handles control messages in order. Solo handles none while a task is running.
    if queue != "solo":
        assert control.ping(destination, timeout=60, limit=1)
    scenario.release(name)


def release_subprocess_after_failure(scenario):
    scenario.wait_for_state("subprocess", "FAILURE")
    scenario.release("subprocess")
    scenario.session.wait()
    scenario.subprocess_wrote_file = scenario.get_file("subprocess", "written").exists()


@pytest.fixture(scope="module")
def other_pools():
    """Every pool but prefork. Tasks that block the loop come last, when nothing else is running."""
    workers = {pool: pool for pool in ("gevent", "threads", "solo", "eventlet")}
    workers["gevent"] = lab.Worker("gevent", concurrency=20)
    options = {"config": REQUEUE_ON_TIMEOUT, "backend_latency": BACKEND_LATENCY_MS}
    with lab.workers(TASKS_FILE, max_seconds=180, **options, **workers) as session:
        scenario = Scenario(session)
        send = scenario.send
        send("interrupted", "gevent", "fetch", "use_shared_connection")
        send("too early", "gevent", "fetch", "raise_own_timeout", time_limit=60)
        send("swallowed", "gevent", "fetch", "swallow_and_continue")
        send("soft", "gevent", "fetch", "sleep_past_limit", soft_time_limit=1, time_limit=60)
        send("retried", "gevent", "fetch", "swallow_retry", time_limit=60)
        send("requeued", "gevent", "export")
        send("subprocess", "gevent", "fetch", "wait_for_subprocess")
        for pool in "gevent", "threads", "solo":
            revoke_running_task(scenario, f"revoked on {pool}", pool)
        for pool in "threads", "eventlet", "solo":
            send(f"ignored on {pool}", pool, "fetch", "sleep_past_limit")
        scenario.wait_for_state("interrupted", "FAILURE")
        send("next", "gevent", "fetch", "use_shared_connection", time_limit=30)
        session.wait_until_started(scenario.results["requeued"], times=3)
        release_subprocess_after_failure(scenario)
        send("lost", "gevent", "poll", "raise_own_timeout")
        session.wait()

        blocked_pools = ["gevent", "solo", "eventlet"]
        destination = [f"{pool}@lab" for pool in blocked_pools]
        scenario.start("starved", "gevent", "fetch", "wait_for_blocker")
        for pool in blocked_pools:
            scenario.start(f"blocking {pool}", pool, "hog")
        scenario.replies_while_blocked = session.control.ping(destination, timeout=0.3)
        for name in "starved", *(f"blocking {pool}" for pool in blocked_pools):
            scenario.release(name)
        session.wait()
        scenario.replies_afterwards = session.control.ping(destination, timeout=60, limit=3)

        scenario.start("finished", "gevent", "parse")
        send("queued", "gevent", "fetch", "return_immediately")
        scenario.release("finished")
        session.wait()
        send("no result", "gevent", "ignore_result")
    return scenario


@pytest.fixture(scope="module")
def prefork():
    workers = {"many": lab.Worker("prefork", concurrency=8)}
    workers["one"] = lab.Worker("prefork", concurrency=1)
    # A child that has survived one SIGTERM exits at the next without unwinding, so none is reused.
    workers["revoking"] = lab.Worker("prefork", concurrency=1)
    config = {**REQUEUE_ON_TIMEOUT, "imports": ["tools.measurements.deferred_sigkill"]}
    with lab.workers(TASKS_FILE, config=config, max_seconds=180, **workers) as session:
        scenario = Scenario(session)
        send = scenario.send
        send("interrupted", "one", "poll", "use_shared_connection", soft_time_limit=1)
        send("next", "one", "poll", "use_shared_connection")
        send("overwritten", "one", "fetch", "swallow_and_return")
        revoke_running_task(scenario, "revoked", "revoking")
        send("killed", "many", "fetch", "sleep_until_interrupted")
        send("soft", "many", "poll", "catch_exception", soft_time_limit=1)
        send("requeued", "many", "export")
        send("subprocess", "many", "fetch", "wait_for_subprocess")
        session.wait_until_started(scenario.results["requeued"], times=3)
        release_subprocess_after_failure(scenario)
    return scenario


def test_every_symptom_has_an_index_row_a_cause_a_fix_and_a_test():
    page = markdown_parsing.read_page("symptoms.md")
    assert sorted(re.findall(r"^\| \[.*\]\(#([\w-]+)\) \|", page, re.M)) == sorted(SECTIONS)
    tested_anchors = {
        mark.args[1][0]
        for function in globals().values()
        for mark in getattr(function, "pytestmark", [])
        if mark.name == "parametrize" and mark.args[0] == "anchor"
    }
    assert tested_anchors == set(SECTIONS)
    for section in SECTIONS.values():
        assert all(part in section for part in ("**Cause.**", "**Fix.**", "](lessons/"))


def covers_section(anchor):
    """Mark a live test as the check of a section, and pass it the section's `anchor`."""
    return lambda function: slow(pytest.mark.parametrize("anchor", [anchor])(function))


@covers_section("finished-but-failed")
def test_a_task_that_never_yields_finishes_and_then_fails(other_pools, anchor):
    assert_logged(anchor, other_pools.get_log("finished"))
    task = other_pools["finished"]
    assert (task.exception, task.effects) == ("TimeLimitExceeded", ["row saved"])
    assert task.result_after >= 1.1


@slow
def test_time_in_the_queue_does_not_count_toward_the_limit(other_pools):
    task = other_pools["queued"]
    assert task.waited > task.starts[0].hard_limit
    assert task.states == ["SUCCESS"]


@covers_section("innocent")
def test_a_task_times_out_while_another_blocks_the_event_loop(other_pools, anchor):
    assert_logged(anchor, other_pools.get_log("blocking gevent", "starved"))
    assert other_pools["blocking gevent"].state == "SUCCESS"
    assert other_pools["starved"].exception == "TimeLimitExceeded"


@covers_section("too-early")
def test_a_tasks_own_timeout_is_logged_as_the_hard_limit(other_pools, anchor):
    assert_logged(anchor, other_pools.get_log("too early"))
    assert other_pools["too early"].starts[0].exception_text == "0.2 seconds"


@covers_section("too-long")
@pytest.mark.parametrize(
    "name", ["ignored on threads", "ignored on eventlet", "ignored on solo", "soft", "swallowed"]
)
def test_an_ignored_or_swallowed_limit_is_not_logged(other_pools, anchor, name):
    assert_logged(anchor, other_pools.get_log(name))
    assert "time limit" not in other_pools.get_log(name)
    assert other_pools[name].starts[0].reached_limit


@slow
def test_an_overdue_timer_never_fires_if_no_result_is_stored(other_pools):
    task, log = other_pools["no result"], other_pools.get_log("no result")
    assert task.body_ran >= 0.3
    assert f"{task.id}] succeeded in" in log
    assert "time limit" not in log


@covers_section("soft-then-success")
def test_a_task_that_catches_its_soft_limit_succeeds(prefork, anchor):
    assert_logged(anchor, prefork.get_log("soft"))


@covers_section("failure-then-success")
def test_a_task_that_catches_system_exit_overwrites_its_failure(prefork, anchor):
    assert_logged(anchor, prefork.get_log("overwritten"))
    states = prefork["overwritten"].states
    assert (states[0], states[-1]) == ("FAILURE", "SUCCESS")


@covers_section("sigkill")
def test_the_prefork_hard_limit_logs_a_sigkill(prefork, anchor):
    assert_logged(anchor, prefork.get_log("killed"))


@covers_section("revoked-then-success")
def test_a_revoked_task_can_succeed(other_pools, prefork, anchor):
    for scenario, name in (other_pools, "revoked on gevent"), (prefork, "revoked"):
        assert_logged(anchor, scenario.get_log(name))
        assert (scenario[name].states[0], scenario[name].state) == ("REVOKED", "SUCCESS")
    for block_index in 0, 1:
        assert_logged(anchor, other_pools.get_log("revoked on threads"), block_index)
    assert other_pools["revoked on solo"].finished


@covers_section("succeeds-twice")
def test_a_task_that_swallows_retry_succeeds_twice(other_pools, anchor):
    assert_logged(anchor, other_pools.get_log("retried"))
    assert other_pools["retried"].effects == ["ran", "ran"]
    assert "RETRY" not in other_pools["retried"].states


@covers_section("requeue-loop")
def test_a_requeued_timeout_does_not_count_as_a_retry(other_pools, prefork, anchor):
    assert_logged(anchor, other_pools.get_log("requeued"))
    for scenario in other_pools, prefork:
        assert [attempt.retries for attempt in scenario["requeued"].starts][:3] == [0, 0, 0]


@covers_section("lost")
def test_an_own_timeout_without_a_limit_leaves_the_task_pending(other_pools, anchor):
    assert_logged(anchor, other_pools.get_log("lost"))
    assert other_pools["lost"].state == "PENDING"


@covers_section("never-starts")
def test_an_unpatched_gevent_worker_receives_a_task_and_does_not_start_it(anchor):
    worker = lab.Worker("gevent", patch=False)
    with lab.workers(TASKS_FILE, max_seconds=180, unpatched=worker) as session:
        scenario = Scenario(session)
        scenario.send("task", "unpatched", "poll", "return_immediately")
        scenario.wait_for_file("task", "received")
        session.wait(1)
        session.signal("unpatched", signal.SIGKILL)
        session.wait_for_exit("unpatched")
    assert_logged(anchor, scenario.get_log("task"))
    assert not scenario["task"].starts


@covers_section("no-ping")
def test_a_blocked_worker_answers_ping_only_afterwards(other_pools, anchor):
    assert f"returns `{other_pools.replies_while_blocked}`" in SECTIONS[anchor]
    assert len(other_pools.replies_afterwards) == 3


@covers_section("stale-connection")
def test_an_interrupted_request_breaks_a_shared_connection(other_pools, prefork, anchor):
    assert_logged(anchor, other_pools.get_log("interrupted", "next"))
    assert prefork["next"].exception == "CannotSendRequest"


@covers_section("outlives")
def test_a_subprocess_has_its_effect_after_the_task_has_failed(other_pools, prefork, anchor):
    for scenario in other_pools, prefork:
        assert scenario["subprocess"].exception == "TimeLimitExceeded"
        assert scenario.subprocess_wrote_file
