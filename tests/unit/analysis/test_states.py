"""Stored states that misreport a task, and messages that run more than once."""

import pytest

from tests.unit.model.record_builder import RecordBuilder


@pytest.fixture
def record():
    return RecordBuilder()


def get_findings(record):
    return [(finding.kind, finding.message) for finding in record.build().findings]


def test_failure_after_the_body_returned_is_reported(record):
    record.start_task().end(3).report_limit(3)
    message = "The body ran to its end, and then Celery stored FAILURE (TimeLimitExceeded)."
    assert get_findings(record) == [("finished-but-failed", message)]


def test_failure_of_a_later_attempt_is_not_reported(record):
    first = record.start_task().end(0.1).close(0.1)
    record.send_task(at=0.1, task_id=first.task_id, retries=1).receive(1).start(1).time_out(2)
    assert get_findings(record) == []


@pytest.mark.parametrize(
    ("earlier", "later", "change"),
    [
        (["REVOKED"], ["SUCCESS"], "REVOKED was overwritten by SUCCESS"),
        (["FAILURE", "A"], ["FAILURE", "B"], "FAILURE (A) was overwritten by FAILURE (B)"),
        (["SUCCESS"], ["STARTED"], "SUCCESS was overwritten by STARTED"),
        (["FAILURE", "A"], ["FAILURE", "A"], None),
        (["RETRY"], ["SUCCESS"], None),
    ],
)
def test_only_a_changed_final_state_is_reported(record, earlier, later, change):
    record.start_task().store(0.25, *earlier).store(0.5, *later)
    expected = [("state-changed", f"{change} 0.25 s later.")] if change else []
    assert get_findings(record) == expected


def test_message_that_starts_again_is_reported(record):
    first = record.start_task().time_out(1)
    first.redeliver().receive(2).start(2).time_out(3)
    first.redeliver().receive(4).start(4).time_out(5)
    assert get_findings(record) == [("ran-again", "The same message ran 3 times.")]
    assert record.build().findings[0].at == 2


def test_redelivered_message_that_never_starts_is_not_reported(record):
    record.start_task().time_out(1).redeliver().receive(2)
    assert get_findings(record) == []
