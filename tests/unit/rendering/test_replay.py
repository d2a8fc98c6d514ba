"""The replay's data, on saved runs and on events with exact times."""

import gzip
import json
import re

import pytest

import lab
from lab.rendering.replay import PLAYER_SCRIPT, PLAYER_STYLE, Replay
from lab.rendering.replay.steps import MAX_FOLLOWED_TASKS, MAX_STEP_COUNT
from lab.report import Outcome
from tests.unit.model.record_builder import RecordBuilder
from tests.unit.report.saved_runs import ALL_FINDINGS_FILE, DIRECTORY, FILES


def build_run(outcome):
    return Replay([outcome]).to_json()["runs"][0]


def find_step(run, kind):
    return next(step for step in run["steps"] if step["kind"] == kind)


def get_pool(run, step):
    return run["pools"][step["pools"][0]]


def assert_consistent(run):
    times = [step["at"] for step in run["steps"]]
    assert times == sorted(times)
    assert run["steps"][-1]["kind"] == "result"
    row_count = sum(len(file["rows"]) for file in run["files"])
    for step in run["steps"]:
        assert step["caption"].endswith(".")
        assert step["caption"].count("`") % 2 == 0
        assert len(step["stacks"]) == len(run["tasks"])
    for stack in run["stacks"]:
        assert all(
            (item["row"] or 0) < max(row_count, 1) for item in stack["frames"] + stack["marks"]
        )
        if stack["exception"]:
            assert -1 <= stack["exception"]["depth"] < len(stack["frames"])


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_every_saved_run_replays_without_a_path(file):
    replay = Replay(lab.load(file).outcomes)
    for run in replay.to_json()["runs"]:
        assert_consistent(run)
    assert not re.search(
        "/env/|/project/", replay.render_html() + json.dumps(replay.to_json(), allow_nan=False)
    )


def test_record_that_ends_after_any_event_replays():
    record = lab.load(DIRECTORY / "format-2.json")[0].record
    for event_count in range(len(record["events"])):
        assert_consistent(build_run(Outcome({**record, "events": record["events"][:event_count]})))


def test_format_1_steps_to_the_handler_that_swallowed_the_timeout():
    outcome = next(run for run in lab.load(ALL_FINDINGS_FILE) if "timeout-swallowed" in run.kinds)
    run = build_run(outcome)
    assert find_step(run, "catch")["line"] == outcome.findings[0].line
    assert "Not every task has recorded lines" in run["note"]


@pytest.mark.parametrize(("report_count", "expected_kind"), [(1, "skip"), (2, "catch")])
def test_without_lines_a_clause_matches_only_if_its_body_ran(report_count, expected_kind):
    record = RecordBuilder()
    attempt = record.start_task().interrupt(1)
    for _ in range(report_count):
        attempt.handle(1)
    attempt.end(1, "Timeout", interrupt=0)
    data = record.build_record()
    data["sources"] = data["sources"] | {"tasks.py:13": "except ERRORS:"}
    kinds = [step["kind"] for step in build_run(Outcome(data))["steps"]]
    assert [kind for kind in kinds if kind in ("skip", "catch")] == [expected_kind]
    assert ("reraise" in kinds) == (expected_kind == "catch")


def test_without_lines_a_slow_finally_block_keeps_its_exception():
    record = RecordBuilder()
    attempt = record.start_task().interrupt(1)
    attempt.handle(1)
    attempt.add_sample(2, 0.01, ["tasks.py", 14, "fetch", False])
    attempt.end(3, "Timeout", interrupt=0)
    data = record.build_record()
    data["sources"] = data["sources"] | {"tasks.py:13": "finally:"}
    kinds = [step["kind"] for step in build_run(Outcome(data))["steps"]]
    assert "cleanup" in kinds
    assert "drop" not in kinds


def test_overlapping_deliveries_are_both_shown():
    record = RecordBuilder("prefork")
    first = record.start_task(hard=None)
    second = first.redeliver().receive(1).start(1, hard=None)
    first.end(2).store(2.1, "SUCCESS")
    second.end(3)
    run = build_run(record.build())
    second_start = [step for step in run["steps"] if step["kind"] == "start"][1]
    assert len(get_pool(run, second_start)["activities"]) == 2
    step = find_step(run, "state")
    assert "while a second delivery of its message is still running" in step["caption"]
    assert run["stacks"][step["stacks"][0]]["frames"]


def test_prefork_timer_has_fired_when_the_parent_stores_the_failure():
    run = build_run(lab.load(DIRECTORY / "format-2.json")["prefork"])
    assert get_pool(run, find_step(run, "state"))["timers"][-1]["text"].startswith("fired")


def test_timeline_counts_the_tasks_of_every_name():
    record = RecordBuilder()
    for name in [*"aabbbcdefg"]:
        record.start_task(name).succeed(0.5)
    svg = build_run(record.build())["timelines"][0]["svg"]
    assert re.findall(r">([\w ]+ ×\d+)<", svg) == ["b ×3", "a ×2", "Other tasks ×5"]


def test_axis_of_aggregated_tasks_ends_with_the_run():
    record = RecordBuilder()
    for _ in range(20):
        record.start_task(hard=2).succeed(1)
    assert build_run(record.build())["seconds"] < 2


def test_blocked_loop_leaves_the_timer_overdue():
    record = RecordBuilder()
    attempt = record.start_task(hard=1)
    record.add_event("turns", 3, turns=[[attempt.number, 0, 3, 1]])
    attempt.end(3)
    run = build_run(record.build())
    step = run["steps"][run["limit_step"]]
    assert "its timer cannot fire: `fetch` blocks the loop" in step["caption"]
    assert get_pool(run, step)["scheduler"]["text"] == "blocked by `fetch`"
    (timer,) = get_pool(run, step)["timers"]
    assert (timer["due"], timer["text"], timer["tone"]) == (1, "", "late")
    assert get_pool(run, run["steps"][-1])["timers"][0]["text"] == "never fired"


@pytest.mark.parametrize(("pool", "role"), [("gevent", "soft"), ("threads", "hard")])
def test_ignored_limit_has_no_countdown(pool, role):
    record = RecordBuilder(pool)
    record.start_task(**{"hard": None, role: 1}).end(3)
    run = build_run(record.build())
    step = find_step(run, "limit")
    assert step["caption"].endswith(f"the {pool} pool ignores {role} limits.")
    assert get_pool(run, step)["timers"][0]["text"] == "ignored"


def test_prefork_shows_each_signal_from_when_it_is_sent():
    run = build_run(lab.load(DIRECTORY / "format-2.json")["prefork"])
    signals = [tuple(get_pool(run, step)["signals"]) for step in run["steps"]]
    assert list(dict.fromkeys(signals)) == [
        (),
        ("SIGUSR1",),
        ("SIGUSR1", "SIGTERM"),
        ("SIGUSR1", "SIGTERM", "SIGKILL"),
    ]


def test_many_tasks_are_counted_and_the_one_with_a_finding_is_followed():
    record = RecordBuilder()
    for index in range(500):
        record.start_task(at=index / 100).end(index / 100 + 0.01).store(
            index / 100 + 0.02, "SUCCESS"
        )
    record.start_task("parse", at=5).interrupt(6).drop(6).end(7).store(7, "SUCCESS")
    run = build_run(record.build())
    assert len(run["tasks"]) == MAX_FOLLOWED_TASKS
    assert run["tasks"][find_step(run, "drop")["task"]] == "parse"
    assert run["backends"][run["steps"][-1]["backend"]]["states"][-1]["text"] == "497 SUCCESS"
    assert "follows 4 of 501 tasks" in run["note"]


def test_too_many_steps_are_thinned_out_and_the_limit_stays():
    record = RecordBuilder()
    attempt = record.start_task(hard=1)
    for index in range(2000):
        attempt.add_event("effect", index / 1000, label="row saved")
    attempt.interrupt(1).drop(1).end(2)
    run = build_run(record.build())
    assert len(run["steps"]) <= MAX_STEP_COUNT + 1
    assert {"limit", "raise", "drop"} <= {step["kind"] for step in run["steps"]}
    assert any("steps from here on are not shown" in step["caption"] for step in run["steps"])
    assert run["backends"][-1]["effects"] == ["row saved ×2,000"]


def test_runs_get_distinct_labels():
    outcome = lab.load(ALL_FINDINGS_FILE)[0]
    labels = [run["label"] for run in Replay([outcome, outcome]).to_json()["runs"]]
    assert len(set(labels)) == 2


def test_player_is_at_most_25_kb_gzipped():
    sizes = [len(gzip.compress(file.read_bytes())) for file in (PLAYER_SCRIPT, PLAYER_STYLE)]
    assert sum(sizes) <= 25_000
