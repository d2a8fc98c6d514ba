"""Swallowed timeouts and retries, slow cleanup, and timeouts that Celery misattributes."""

import pytest

from tests.unit.model.record_builder import CELERY_FRAME, OUTER_HANDLER_FRAME, RecordBuilder


@pytest.fixture
def record():
    return RecordBuilder()


def get_messages(record, kind):
    return [finding.message for finding in record.build().findings if finding.kind == kind]


@pytest.mark.parametrize(
    ("ended_at", "suffix"), [(1.049, ""), (1.051, "; the task ran on for 0.1 s")]
)
def test_dropped_timeout_is_reported_at_its_handler(record, ended_at, suffix):
    record.start_task().interrupt(1).drop(1).succeed(ended_at)
    (finding,) = record.build().findings
    assert (finding.kind, finding.line, finding.source) == ("timeout-swallowed", 13, "except:")
    assert finding.message == (
        f"The hard limit raised Timeout, and fetch() caught it and did not re-raise{suffix}."
    )


@pytest.mark.parametrize(
    ("ended_at", "action"), [(1.099, "replaced it with KeyError"), (1.101, "did not re-raise")]
)
def test_exception_soon_after_the_handler_is_a_replacement(record, ended_at, action):
    record.start_task().interrupt(1).drop(1).end(ended_at, "builtins.KeyError")
    (message,) = get_messages(record, "timeout-swallowed")
    assert action in message


def test_failure_by_the_guard_is_not_a_replacement():
    record = RecordBuilder(guarded=True)
    record.start_task().interrupt(1).drop(1).end(1.01, "guard.HardTimeLimit")
    (message,) = get_messages(record, "timeout-swallowed")
    assert "did not re-raise" in message


def test_timeout_that_is_saved_and_raised_later_is_not_swallowed(record):
    record.start_task().interrupt(1).drop(1).propagate(1.01)
    assert record.build().findings == []


@pytest.mark.parametrize(
    ("role", "catch", "kinds"),
    [
        ("soft", {}, {"timeout-swallowed"}),
        ("soft", {"named": True}, set()),
        ("soft", {"frame": CELERY_FRAME}, set()),
        ("hard", {"named": True}, {"timeout-swallowed"}),
        ("hard", {"frame": CELERY_FRAME}, {"timeout-swallowed"}),
        ("retry", {}, {"retry-swallowed"}),
        ("retry", {"named": True}, {"retry-swallowed"}),
        ("retry", {"frame": CELERY_FRAME}, set()),
        ("terminate", {}, set()),
    ],
)
def test_which_dropped_interrupts_are_findings(role, catch, kinds):
    record = RecordBuilder("prefork")
    record.start_task().interrupt(0.5, role).drop(0.5, **catch).succeed(0.5)
    assert record.build().kinds == kinds


def test_swallowed_retry_explains_the_second_run(record):
    record.start_task().interrupt(0.1, "retry", "Retry").drop(0.2).succeed(0.3)
    assert get_messages(record, "retry-swallowed") == [
        "fetch() caught Retry. The retry was already sent, so the task went on and runs again as "
        "well."
    ]


@pytest.mark.parametrize(("may_reraise", "kinds"), [(True, set()), (False, {"timeout-swallowed"})])
def test_handler_ended_by_a_later_limit_swallows_only_if_it_cannot_reraise(may_reraise, kinds):
    record = RecordBuilder("prefork")
    attempt = record.start_task(soft=0.5).interrupt(0.5, "soft").interrupt(1)
    attempt.drop(1.01, may_reraise=may_reraise).propagate(1.02)
    assert record.build().kinds == kinds


@pytest.mark.parametrize(
    ("ended_at", "messages"),
    [(1.099, []), (1.101, ["Cleanup ran for 0.1 s after Timeout was raised."])],
)
def test_cleanup_may_take_the_tolerance(record, ended_at, messages):
    record.start_task().interrupt(1).handle(1).propagate(ended_at)
    assert get_messages(record, "outlived-limit") == messages


@pytest.mark.parametrize(("outer_handler_at", "line"), [(1.4, 20), (1.6, 13)])
def test_slowest_handler_is_reported(record, outer_handler_at, line):
    attempt = record.start_task().interrupt(1).handle(1)
    attempt.handle(outer_handler_at, OUTER_HANDLER_FRAME).propagate(2)
    assert [finding.line for finding in record.build().findings] == [line]


def test_cleanup_after_a_soft_limit_may_be_slow():
    record = RecordBuilder("prefork")
    attempt = record.start_task(soft=1, hard=5).interrupt(1, "soft").handle(1)
    attempt.end(3, "billiard.SoftTimeLimitExceeded", interrupt=0).close(3)
    assert record.build().findings == []


def test_swallowing_handler_is_not_also_slow_cleanup(record):
    record.start_task().interrupt(1).handle(1).drop(2).succeed(2)
    assert record.build().kinds == {"timeout-swallowed"}


def test_child_killed_in_a_handler_outlived_the_limit():
    record = RecordBuilder("prefork")
    record.start_task().report_limit(1).interrupt(1, "terminate", "SystemExit").handle(1).kill(1.09)
    (finding,) = record.build().findings
    assert (finding.kind, finding.line) == ("outlived-limit", 13)
    assert finding.message == (
        "The child was killed inside this handler, 0.09 s after SystemExit. "
        "It may have been about to re-raise."
    )


@pytest.mark.parametrize("exception", ["gevent.timeout.Timeout", "eventlet.timeout.Timeout"])
def test_own_timeout_that_stores_nothing_is_foreign(record, exception):
    record.start_task(hard=None).end(0.3, exception)
    (finding,) = record.build().findings
    assert (finding.kind, finding.line) == ("foreign-timeout", 12)
    assert finding.message == (
        "The task's own Timeout fired after 0.3 s, and Celery lost the task and stored nothing."
    )


def test_own_timeout_reported_as_the_limit_is_foreign(record):
    record.start_task(hard=60).end(0.3, "gevent.timeout.Timeout").report_limit(0.3)
    assert get_messages(record, "foreign-timeout") == [
        "The task's own Timeout fired after 0.3 s, and Celery blamed its 60 s limit."
    ]


def test_own_timeout_stored_as_a_failure_is_not_foreign(record):
    record.start_task().end(0.3, "gevent.timeout.Timeout").store(0.3, "FAILURE", "TimeoutError")
    assert record.build().findings == []
