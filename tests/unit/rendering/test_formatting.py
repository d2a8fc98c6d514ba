"""The text that the summary and the timeline share."""

import pytest

from lab.rendering import formatting
from tests.unit.model.record_builder import RecordBuilder
from tools.site.recordings import load_outcome

TIMED_OUT = "reported FAILURE (TimeLimitExceeded)"


@pytest.mark.parametrize(
    ("add_events", "body_outcome", "headline"),
    [
        (
            lambda attempt: attempt.add_effect(0.4, "saved").succeed(0.5),
            "finished",
            "Ran 0.50 s under a 1 s limit, finished (“saved”), then reported SUCCESS",
        ),
        (
            lambda attempt: attempt.time_out(1),
            "stopped by Timeout",
            f"Stopped after 1.0 s under a 1 s limit, and {TIMED_OUT}",
        ),
        (
            lambda attempt: attempt.report_limit(1).kill(1.1),
            "killed",
            f"Killed after 1.1 s under a 1 s limit, and {TIMED_OUT}",
        ),
        (
            lambda attempt: attempt.end(0.1, "builtins.KeyError"),
            "raised KeyError",
            "Raised KeyError after 0.10 s under a 1 s limit, and stored no state",
        ),
        (
            lambda attempt: attempt.end(2, "guard.HardTimeLimit").report_limit(2),
            "ended late, failed by the guard",
            f"Ran 2.0 s under a 1 s limit, was failed by the guard, and {TIMED_OUT}",
        ),
        (lambda attempt: None, "still running", "Still running after 5.0 s under a 1 s limit"),
        (
            lambda attempt: attempt.time_out(1).redeliver().receive(2).start(2).succeed(2.5),
            "ran twice, finished",
            f"Ran twice under a 1 s limit, and {TIMED_OUT}, then SUCCESS",
        ),
    ],
)
def test_each_ending_of_a_body(add_events, body_outcome, headline):
    record = RecordBuilder("prefork")
    add_events(record.start_task())
    run = record.build(ended_at=5)
    assert formatting.format_body_outcome(run.main) == body_outcome
    assert formatting.format_headline(run) == headline


@pytest.mark.parametrize(("due_at", "outcome"), [(0, "Never started"), (60, "Scheduled")])
def test_headline_of_a_task_that_did_not_start(due_at, outcome):
    record = RecordBuilder()
    record.send_task(due_at=due_at)
    assert formatting.format_headline(record.build()) == f"{outcome}, and stored no state"


@pytest.mark.parametrize(
    ("start_times", "headline"),
    [
        ([], "No task was sent"),
        (
            [0.24, 0.25],
            "fetch ran 0.50 s and reported SUCCESS; "
            "fetch waited 0.25 s, ran 0.50 s and reported SUCCESS",
        ),
        ([0, 0, 0.24], "3 tasks: 3 SUCCESS"),
        ([0, 0, 0.25], "3 tasks: 3 SUCCESS; the longest wait to start was 0.25 s"),
    ],
)
def test_headline_of_other_task_counts(start_times, headline):
    record = RecordBuilder()
    for at in start_times:
        record.start_task(at=at).succeed(at + 0.5)
    assert formatting.format_headline(record.build()) == headline


@pytest.mark.parametrize(
    ("case", "suffix"),
    [
        ("cpu-loop", f"), then {TIMED_OUT}"),
        ("revoke-swallowed", "), and reported REVOKED, then SUCCESS"),
    ],
)
def test_headline_has_then_only_for_a_state_stored_after_the_body(case, suffix):
    assert formatting.format_headline(load_outcome(case, "gevent")).endswith(suffix)


@pytest.mark.parametrize(
    ("states", "expected"),
    [
        ("", "nothing"),
        ("AABA", "A ×2, then B, then A"),
        ("ABCD", "A, then B, then C, then D"),
        ("ABCDE", "A, then B, then …, then E"),
    ],
)
def test_stored_states_are_merged_and_abbreviated(states, expected):
    record = RecordBuilder()
    attempt = record.start_task()
    for at, state in enumerate(states):
        attempt.store(at, state)
    assert formatting.format_stored_states(record.build().main) == expected


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("()", "fetch"),
        ("(1,)", "fetch(1)"),
        ("['http://127.0.0.1:8000/?text=a']", "fetch('…/?text=a')"),
        (f"[{'1' * 20}{'2' * 27}]", f"fetch({'1' * 12}…{'2' * 27})"),
    ],
)
def test_call_is_abbreviated(arguments, expected):
    record = RecordBuilder()
    record.send_task("tasks.fetch", args=arguments)
    assert formatting.format_call(record.build().main) == expected


@pytest.mark.parametrize(("value", "expected"), [(None, "-"), (0.94, "0.94 s"), (0.96, "1.0 s")])
def test_seconds_have_two_decimals_below_one(value, expected):
    assert formatting.format_seconds(value) == expected


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("/env/lib/python3.15/site-packages/vendor/client.py", "vendor/client.py"),
        ("/env/lib/python3.15/subprocess.py", "subprocess.py"),
        ("{cwd}/shop/tasks.py", "shop/tasks.py"),
        ("/elsewhere/tasks.py", "/elsewhere/tasks.py"),
    ],
)
def test_path_is_shortened(monkeypatch, tmp_path, file, expected):
    monkeypatch.chdir(tmp_path)
    assert formatting.format_path(file.format(cwd=tmp_path.resolve())) == expected


def test_only_unprintable_characters_are_escaped():
    assert formatting.escape_unprintable("\x1b[0m\udcff é\n") == "\\x1b[0m\\udcff é\n"
