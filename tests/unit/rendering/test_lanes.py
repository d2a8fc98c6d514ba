"""The lanes of a timeline, in seconds."""

import pytest

from lab.rendering.timeline.lanes import build_lanes, compute_end_time
from tests.unit.model.record_builder import RecordBuilder


@pytest.fixture
def record():
    return RecordBuilder()


def get_lanes(record):
    run = record.build()
    return {lane.title: lane for lane in build_lanes(run, run.findings)}


def get_spans(row):
    return [span[:3] for span in row.spans if span.ended_at > span.started_at]


def test_task_lane_splits_at_the_deadline_and_marks_the_swallowed_timeout(record):
    attempt = record.start_task(at=0.5).interrupt(1.5).drop(1.5)
    attempt.add_effect(2, "saved").succeed(3)
    lane = get_lanes(record)["fetch"]
    body_row, state_row = lane.rows
    assert get_spans(body_row) == [
        (0, 0.5, "queued"),
        (0.5, 1.5, "waiting"),
        (1.5, 3, "waiting_overdue"),
    ]
    assert [mark[:2] for mark in body_row.marks + state_row.marks] == [
        (1.5, "1 s limit"),
        (1.5, "Timeout swallowed by fetch()"),
        (2, "saved"),
        (3, "SUCCESS"),
    ]
    assert lane.warning == "timeout-swallowed (line 13: except:)"


def test_unenforced_limit_is_marked_as_ignored(record):
    record.start_task(soft=0.5).succeed(0.7)
    marks = get_lanes(record)["fetch"].rows[0].marks
    assert [mark.label for mark in marks] == ["0.5 s soft limit, ignored", "1 s hard limit"]


def test_child_row_splits_at_the_deadline(record):
    record.start_task().spawn(0, 3).time_out(1)
    child_row = get_lanes(record)["fetch"].rows[1]
    assert get_spans(child_row) == [(0, 1, "running"), (1, 3, "running_overdue")]


@pytest.mark.parametrize(
    ("period_count", "label"),
    [(1, "held by fetch for 0.50 s"), (2, "held by fetch for up to 0.50 s at a time")],
)
def test_blocking_bar_is_labeled_with_the_longest_period(record, period_count, label):
    attempt = record.start_task(hard=None).succeed(period_count / 2)
    for index in range(period_count):
        attempt.add_time_slice(index / 2, (index + 1) / 2)
    assert f">{label}<" in record.build().timeline().svg()


def test_adjacent_short_time_slices_are_labeled_as_short(record):
    attempt = record.start_task().succeed(0.5)
    for index in range(50):
        attempt.add_time_slice(index / 100, (index + 1) / 100)
    svg = record.build().timeline().svg()
    assert ">in short turns<" in svg
    assert "held by" not in svg


@pytest.mark.parametrize(("fired_at", "row_names"), [(1.049, ["held"]), (1.051, ["held", "timer"])])
def test_timer_row_appears_only_if_the_timer_is_overdue(record, fired_at, row_names):
    record.start_task().time_out(fired_at)
    assert [row.name for row in get_lanes(record)["Event loop"].rows] == row_names


def test_killed_child_and_its_replacement_have_rows():
    record = RecordBuilder("prefork")
    record.start_task().report_limit(1).kill(1.1)
    record.add_event("process-started", 1.2, worker="worker", pid=998)
    record.add_event("process-started", -1, worker="worker", pid=999)
    rows = get_lanes(record)["Pool processes"].rows
    assert [(row.name, row.marks[0].label) for row in rows] == [
        ("child", "killed"),
        ("new", "replacement"),
    ]


@pytest.mark.parametrize(("task_count", "title"), [(8, "fetch"), (9, "fetch ×9")])
def test_more_than_eight_tasks_are_aggregated(record, task_count, title):
    for _ in range(task_count):
        record.start_task().succeed(0.5)
    assert list(get_lanes(record)) == [title, "Event loop"]


@pytest.mark.parametrize(("hard", "end_time"), [(2.4, 2.4), (2.6, 1)])
def test_axis_includes_a_deadline_that_was_nearly_reached(record, hard, end_time):
    record.start_task(hard=hard).succeed(1)
    assert compute_end_time(record.build()) == end_time
