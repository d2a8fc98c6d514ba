import itertools
import re

import pytest

import lab
from lab.notebook.live_timeline import FRAME_INTERVAL_SECONDS, MAX_CPU_SHARE, FrameRenderer
from lab.rendering.timeline.live import LiveRun
from tests.unit.model.record_builder import WORK_FRAME, RecordBuilder
from tools.harness import ROOT


def follow(builder):
    return LiveRun(builder.build_record(), builder.events)


def list_spans(live_run, now):
    live_run.apply_new_events(100)
    spans = live_run.build_lanes(now)[0].rows[0].spans
    return [(span.style, *span[:2]) for span in spans if span.ended_at > span.started_at]


def test_running_task_grows_from_its_message_to_now():
    builder = RecordBuilder()
    builder.send_task(at=10).receive(10).start(10)
    live_run = follow(builder)
    assert list_spans(live_run, 10.5) == [("waiting", 0, 0.5)]
    assert list_spans(live_run, 13) == [("waiting", 0, 1), ("waiting_overdue", 1, 3)]


def test_task_that_blocks_the_loop_is_drawn_as_running():
    builder = RecordBuilder()
    builder.start_task().add_sample(0.1, 0.1, WORK_FRAME)
    live_run = follow(builder)
    assert ("running", 0, 0.5) in list_spans(live_run, 0.5)
    assert ("running_overdue", 1, 2) in list_spans(live_run, 2)


def test_frame_has_a_clock_and_does_not_describe_the_run_as_over():
    builder = RecordBuilder()
    assert "Waiting for the first task" in FrameRenderer().render_frame([(follow(builder), 5)])
    builder.start_task("<b>fetch")
    builder.send_task("parse").receive(0)
    frame = FrameRenderer().render_frame([(follow(builder), 12.34)])
    assert "<strong>12.3 s</strong>" in frame
    assert "&lt;b&gt;fetch" in frame
    assert not re.search("cut off|never started", frame)


@pytest.mark.parametrize("name", ["bare-except", "cpu-loop", "soft-limit"])
def test_every_prefix_of_a_real_run_can_be_drawn_and_its_record_is_unchanged(name):
    for outcome in lab.load(ROOT / f"recordings/explorer/{name}.json"):
        record, events = outcome.record, []
        expected_record = repr(record)
        live_run = LiveRun(record, events)
        for event in record["events"]:
            events.append(event)
            live_run.apply_new_events(1)
            live_run.build_lanes(event["t"] + 0.1)
        assert repr(record) == expected_record
        assert live_run.run.main.states == outcome.states
        assert live_run.run.main.body_ran == outcome.body_ran


@pytest.mark.parametrize("cost_seconds", [0.003, 0.05, 1])
def test_drawing_keeps_to_its_cpu_share_while_the_clock_advances(cost_seconds):
    builder = RecordBuilder()
    builder.start_task()
    live_run, cpu_readings, frames = follow(builder), itertools.count(), []
    renderer = FrameRenderer(lambda: now, lambda: next(cpu_readings) * cost_seconds)
    for index in range(120):
        now = index * FRAME_INTERVAL_SECONDS
        frames.append(renderer.render_frame([(live_run, now)]))
    drawing_count = next(cpu_readings) // 2
    assert drawing_count > 1
    assert (drawing_count - 1) * cost_seconds <= MAX_CPU_SHARE * now
    assert len(set(frames)) == len(frames)
