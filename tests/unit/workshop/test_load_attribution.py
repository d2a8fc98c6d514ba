"""When a miss is attributed to machine load: stored records, with their delays replaced."""

import pytest

from lab.workshop.checking.checker import evaluate_record
from lab.workshop.checking.scenario_run import ScenarioRun
from tests.unit.workshop.programs import PROGRAMS_BY_NAME
from tests.unit.workshop.recording import add_long_stall, load_record, replace_delays


def evaluate_as(name, record):
    return evaluate_record(PROGRAMS_BY_NAME[name].exercise, record)


@pytest.mark.parametrize(
    ("name", "expected_verdict"),
    [
        # A delay can cause every miss of these programs.
        ("price_lookup-starter", "inconclusive"),
        ("search_index-long-sleep", "inconclusive"),
        ("partial_listing-catch-the-hard-limit", "inconclusive"),
        ("ratings-starter", "inconclusive"),
        ("video_preview-starter", "inconclusive"),
        ("page_pipeline-limit-left-behind", "inconclusive"),
        ("incident-second-chance-deleted", "inconclusive"),
        ("price_lookup-infinite-loop", "inconclusive"),
        # No delay changes a limit, a pool, a lock, a row's content or a crash.
        ("price_lookup-raised-limit", "failed"),
        ("account_export-starter", "failed"),
        ("search_index-starter", "failed"),
        ("login_codes-send-code-moved", "failed"),
        ("card_charge-starter", "failed"),
        ("page_pipeline-starter", "failed"),
        ("incident-insert-left", "failed"),
        ("incident-handler-left-broad", "failed"),
        ("price_lookup-name-error", "failed"),
    ],
)
def test_long_stall_excuses_only_timing_dependent_misses(name, expected_verdict):
    record = load_record(name)
    assert evaluate_as(name, replace_delays(record)).verdict == "failed"
    assert evaluate_as(name, add_long_stall(record)).verdict == expected_verdict


def test_stall_does_not_make_a_pass_inconclusive():
    name = "ratings-solution"
    assert evaluate_as(name, add_long_stall(load_record(name))).verdict == "passed"


@pytest.mark.parametrize("fields", [{"kind": "stall"}, {"kind": "cpu-wait", "worker": "io"}])
@pytest.mark.parametrize(("seconds", "expected"), [(0.29, False), (0.31, True)])
def test_delay_counts_only_above_the_margin(fields, seconds, expected):
    record = load_record("price_lookup-starter")
    ended_at = record["run"]["events"][-1]["t"]
    run = ScenarioRun(replace_delays(record, {**fields, "t": ended_at - 0.5, "seconds": seconds}))
    assert run.get_job("slow supplier").was_delayed_by_load(0.3) is expected
    assert run.was_delayed_by_load(0.3) is expected
    # This job had ended before the delay.
    assert not run.get_job("healthy supplier").was_delayed_by_load(0)


def test_limit_that_fires_while_an_early_result_is_stored_counts_as_load():
    run = ScenarioRun(replace_delays(load_record("price_lookup-solution")))
    job = run.get_job("healthy supplier")
    assert not job.was_delayed_by_load(0.15)
    job.task.attempts[0].limit_at = job.task.attempts[0].get_deadline("hard")
    assert job.was_delayed_by_load(0.15)


def test_cpu_waits_do_not_excuse_an_infinite_loop():
    name = "price_lookup-infinite-loop"
    record = load_record(name)
    ended_at = record["run"]["events"][-1]["t"]
    cpu_wait = {"kind": "cpu-wait", "worker": "io", "t": ended_at, "seconds": 0.9 * ended_at}
    assert evaluate_as(name, replace_delays(record, cpu_wait)).verdict == "failed"


def test_unrecorded_redelivery_is_inconclusive():
    name = "card_charge-early-ack"
    record = load_record(name)
    assert record["restored_message_count"] == 0
    assert evaluate_as(name, record | {"restored_message_count": 2}).verdict == "inconclusive"


def test_late_bank_request_fails_unless_load_explains_it():
    name = "card_charge-solution"
    record = load_record(name) | {"wait_timed_out": True}
    assert "without delay" in evaluate_as(name, replace_delays(record)).first_miss.hint
    assert evaluate_as(name, add_long_stall(record)).verdict == "inconclusive"
