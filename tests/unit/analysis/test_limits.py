"""Limits that a pool ignores, and children that outlive a limit."""

import pytest

from tests.unit.model.record_builder import RecordBuilder


def get_messages(outcome):
    return [finding.message for finding in outcome.findings]


@pytest.mark.parametrize(
    ("pool", "guarded", "settings"),
    [
        ("prefork", False, None),
        ("gevent", True, None),
        ("gevent", False, "soft_time_limit=0.5"),
        ("threads", False, "soft_time_limit=0.5 or time_limit=1"),
    ],
)
def test_unenforced_limit_is_reported_even_if_it_is_not_reached(pool, guarded, settings):
    record = RecordBuilder(pool, guarded=guarded)
    record.start_task(soft=0.5, hard=1).succeed(0.1)
    message = f"The {pool} pool does not enforce {settings}, and logs nothing about it."
    assert get_messages(record.build()) == ([message] if settings else [])


def test_task_without_limits_has_no_ignored_limit():
    record = RecordBuilder("threads")
    record.start_task(hard=None).succeed(3)
    assert record.build().findings == []


@pytest.mark.parametrize(
    ("started_at", "ended_at", "duration"),
    [(0, 1.099, None), (0, 1.101, "0.1 s"), (0, None, "at least 2.0 s"), (1.001, 2, None)],
)
def test_child_may_outlive_the_limit_by_the_tolerance(started_at, ended_at, duration):
    record = RecordBuilder()
    record.start_task().spawn(started_at, ended_at).time_out(1.01)
    outcome = record.build(ended_at=3)
    expected = [f"A greenlet started here ran {duration} past the limit."] if duration else []
    assert get_messages(outcome) == expected
    assert [finding.line for finding in outcome.findings] == [12] * len(expected)


@pytest.mark.parametrize(
    ("pool", "ended_at", "kinds"),
    [
        ("prefork", 1.399, set()),
        ("prefork", 1.401, {"outlived-limit"}),
        ("gevent", 1.399, {"outlived-limit"}),
    ],
)
def test_late_prefork_signal_extends_the_tolerance(pool, ended_at, kinds):
    record = RecordBuilder(pool)
    record.start_task().spawn(0, ended_at, "subprocess").time_out(1.3)
    assert record.build().kinds == kinds


@pytest.mark.parametrize(("kind", "kinds"), [("thread", set()), ("subprocess", {"outlived-limit"})])
def test_only_a_subprocess_survives_its_process(kind, kinds):
    record = RecordBuilder("prefork")
    record.start_task().spawn(0, None, kind).report_limit(1).kill(1.2)
    assert record.build(ended_at=3).kinds == kinds


@pytest.mark.parametrize(("ended_at", "kinds"), [(2.099, set()), (2.101, {"outlived-limit"})])
def test_child_must_end_with_a_body_that_a_soft_limit_interrupted(ended_at, kinds):
    record = RecordBuilder("prefork")
    attempt = record.start_task(soft=1, hard=60).spawn(0, ended_at, "subprocess")
    attempt.interrupt(1, "soft").drop(1, named=True).succeed(2)
    assert record.build().kinds == kinds


@pytest.mark.parametrize(
    ("background", "reaches_limit", "kinds"),
    [(True, False, set()), (True, True, {"outlived-limit"}), (False, False, {"outlived-limit"})],
)
def test_library_child_counts_only_if_the_limit_is_reached(background, reaches_limit, kinds):
    record = RecordBuilder()
    attempt = record.start_task().spawn(0, 2, background=background)
    if reaches_limit:
        attempt.time_out(1)
    else:
        attempt.succeed(0.1)
    assert record.build().kinds == kinds


def test_child_does_not_outlive_an_unenforced_limit():
    record = RecordBuilder("threads")
    record.start_task().spawn(0, 3, "thread").succeed(3)
    assert record.build().kinds == {"limit-ignored"}
