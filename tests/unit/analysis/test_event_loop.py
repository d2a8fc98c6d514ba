"""Tasks that block the event loop, and the tasks that they delay."""

import pytest

from tests.unit.model.record_builder import HANDLER_FRAME, LIBRARY_FRAME, WORK_FRAME, RecordBuilder


@pytest.fixture
def record():
    return RecordBuilder()


def add_blocking_task(record, started_at, ended_at):
    attempt = record.start_task("parse", started_at, hard=None)
    attempt.add_time_slice(started_at, ended_at).succeed(ended_at)


def get_starved_messages(record):
    return [finding.message for finding in record.build().findings if finding.kind == "starved"]


@pytest.mark.parametrize(("seconds", "kinds"), [(0.099, set()), (0.101, {"loop-blocked"})])
def test_time_slice_may_last_the_tolerance(record, seconds, kinds):
    add_blocking_task(record, 0, seconds)
    assert record.build().kinds == kinds


@pytest.mark.parametrize(("second_iteration", "kinds"), [(7, {"loop-blocked"}), (8, set())])
def test_time_slices_of_one_iteration_are_summed(record, second_iteration, kinds):
    attempt = record.start_task().add_time_slice(0, 0.06, 7)
    attempt.add_time_slice(0.06, 0.12, second_iteration).succeed(0.12)
    assert record.build().kinds == kinds


@pytest.mark.parametrize("add_delay", [RecordBuilder.add_cpu_wait, RecordBuilder.add_stall])
@pytest.mark.parametrize(("delay", "kinds"), [(0.199, {"loop-blocked"}), (0.201, set())])
def test_time_without_a_cpu_is_subtracted(record, add_delay, delay, kinds):
    add_blocking_task(record, 0, 0.3)
    add_delay(record, 0, delay)
    assert record.build().kinds == kinds


def test_stall_and_cpu_wait_of_the_same_period_are_subtracted_once(record):
    add_blocking_task(record, 0, 0.3)
    record.add_stall(0, 0.15)
    record.add_cpu_wait(0, 0.15)
    assert record.build().kinds == {"loop-blocked"}


def test_cpu_waits_of_other_periods_and_workers_are_not_subtracted(record):
    record.add_worker("other", "gevent")
    add_blocking_task(record, 0, 0.3)
    record.add_cpu_wait(0.3, 1)
    record.add_cpu_wait(0, 0.3, "other")
    assert record.build().kinds == {"loop-blocked"}


def test_application_line_with_the_most_sampled_time_is_reported(record):
    attempt = record.start_task(hard=None).add_time_slice(0, 1)
    attempt.add_sample(0.2, 0.2, HANDLER_FRAME).add_sample(0.4, 0.2, HANDLER_FRAME)
    attempt.add_sample(1, 0.6, WORK_FRAME, LIBRARY_FRAME)
    attempt.add_sample(5, 2, HANDLER_FRAME).succeed(5)
    (finding,) = record.build().findings
    assert finding.line == 12
    assert finding.message == (
        "fetch held the event loop for 1.0 s. "
        "No timer could fire in that time, and no other task could run."
    )


def test_task_definition_is_reported_without_a_sample(record):
    record.start_task().add_time_slice(0, 0.5).succeed(0.5)
    assert [finding.source for finding in record.build().findings] == ["def fetch():"]


def test_periods_at_one_line_are_merged_and_report_the_longest(record):
    record.start_task(hard=None).add_time_slice(0, 0.2).add_time_slice(1, 1.7).succeed(2)
    (finding,) = record.build().findings
    assert (finding.count, finding.at) == (2, 1)
    assert "for 0.7 s" in finding.message


@pytest.mark.parametrize(
    ("sent_at", "messages"),
    [(0.901, []), (0.899, ["fetch waited 0.1 s to start while parse held the event loop."])],
)
def test_task_may_be_queued_for_the_tolerance(record, sent_at, messages):
    add_blocking_task(record, 0, 1)
    record.send_task(at=sent_at).receive(1).start(1).succeed(1.1)
    assert get_starved_messages(record) == messages


def test_task_on_another_worker_is_not_starved(record):
    record.add_worker("other", "gevent")
    add_blocking_task(record, 0, 1)
    record.start_task(at=1, worker="other").succeed(1.1)
    assert get_starved_messages(record) == []


@pytest.mark.parametrize(
    ("resumed_at", "hard", "suffix"),
    [(2.049, 5, "."), (2.049, 1, ", and its limit passed."), (2.051, 5, None)],
)
def test_task_that_resumes_right_after_the_period_is_starved(record, resumed_at, hard, suffix):
    record.start_task(hard=hard).add_time_slice(resumed_at, 2.06).succeed(2.06)
    add_blocking_task(record, 0.5, 2)
    message = f"fetch could not resume for up to 1.5 s while parse held the event loop{suffix}"
    assert get_starved_messages(record) == ([message] if suffix else [])


def test_starved_tasks_are_merged_by_name(record):
    add_blocking_task(record, 0, 1)
    for name in "fetch", "fetch", "store":
        record.start_task(name, at=1).succeed(1.1)
    findings = record.build().findings[1:]
    assert [(finding.task.name, finding.count, len(finding.also)) for finding in findings] == [
        ("fetch", 2, 1),
        ("store", 1, 0),
    ]
