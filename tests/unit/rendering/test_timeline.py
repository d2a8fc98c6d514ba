"""A timeline is well formed and legible for any record and any text."""

import itertools
import json
import struct
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lab
from lab.rendering.timeline import METADATA_KEY, NARROW, WIDE
from lab.rendering.timeline.scene import Text, estimate_text_width
from lab.report import Outcome
from tests.unit.model.record_builder import RecordBuilder
from tests.unit.report.saved_runs import ALL_FINDINGS_FILE, FILES

RECORDS = [outcome.record for outcome in lab.load(ALL_FINDINGS_FILE)]
derandomized = settings(derandomize=True, deadline=None, database=None, max_examples=100)


def assert_legible(timeline, width):
    """Assert that no text leaves the figure or overlaps another."""
    scene = timeline.build_scene(width)
    boxes = []
    for text in (item for item in scene.items if isinstance(item, Text) and item.text):
        text_width = estimate_text_width(text.text, text.size, text.bold)
        left = text.x - text_width * {"start": 0, "middle": 0.5, "end": 1}[text.anchor]
        assert 0 <= left <= width - text_width and 0 < text.y < scene.height, text
        top, bottom = text.y - 0.8 * text.size, text.y + 0.2 * text.size
        boxes.append(((left, left + text_width), (top, bottom), text))
    for (*ranges, text), (*other_ranges, other_text) in itertools.combinations(boxes, 2):
        pairs = zip(ranges, other_ranges, strict=True)
        assert any(a[1] <= b[0] or b[1] <= a[0] for a, b in pairs), (text, other_text)


@pytest.mark.parametrize("width", [WIDE, NARROW])
@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_saved_runs_are_legible(file, width):
    for outcome in lab.load(file):
        assert_legible(outcome.timeline(), width)


@derandomized
@given(st.sampled_from(RECORDS), st.floats(0, 1))
def test_truncated_record_round_trips_and_renders(record, fraction):
    events = record["events"][: round(fraction * len(record["events"]))]
    truncated = Outcome({**record, "events": events})
    reloaded = Outcome(json.loads(json.dumps(truncated.to_json()))["record"])
    assert reloaded.to_json() == truncated.to_json()
    assert set(truncated.states) <= set(Outcome(record).states)
    assert truncated.verdict != "clean" or all(start.closed_at for start in truncated.main.starts)
    assert f": {truncated.verdict}\n" in str(lab.Report([truncated]))
    ElementTree.fromstring(truncated.timeline().svg())
    assert_legible(truncated.timeline(), NARROW)


@derandomized
@given(st.text(max_size=80))
def test_svg_is_well_formed_for_any_text(text):
    record = RecordBuilder()
    record.start_task(text).add_effect(0.1, text).end(0.5).store(0.5, "FAILURE", text)
    assert ElementTree.fromstring(record.build().timeline(text).svg()).get("role") == "img"


def test_markup_in_user_text_is_displayed_literally(tmp_path):
    text = "<b>$\\a$[x]&"
    record = RecordBuilder()
    record.send_task(text, args=f"['{text}']").receive(0).start(0).add_effect(0.1, text).succeed(1)
    timeline = record.build().timeline()
    assert {text, f"{text}('{text}')"} <= {node.text for node in ElementTree.XML(timeline.svg())}
    timeline.save(tmp_path / "figure.PNG")
    assert struct.unpack_from(">x3s12xI", (tmp_path / "figure.PNG").read_bytes()) == (
        b"PNG",
        2 * WIDE,
    )


def test_many_tasks_are_drawn_as_counts():
    record = RecordBuilder()
    for index in range(200):
        at = index / 100
        record.start_task(at=at).add_time_slice(at, at + 0.001).succeed(at + 0.05)
    timeline = record.build().timeline()
    assert "200 tasks: 200 SUCCESS" in timeline.description
    assert ">SUCCESS so far: up to 200<" in timeline.svg()
    assert len(timeline.svg()) < 50_000
    assert_legible(timeline, NARROW)


def test_overloaded_run_is_labeled_as_inconclusive():
    record = RecordBuilder()
    record.start_task().time_out(1)
    record.add_stall(0, 0.5)
    assert ">Inconclusive. The machine was overloaded" in record.build().timeline().svg()


def test_notebook_output_has_alt_text_and_a_narrow_layout():
    timeline = RecordBuilder().build().timeline()
    data, metadata = timeline._repr_mimebundle_()
    assert ElementTree.XML(data["image/svg+xml"]).get("width") == str(WIDE)
    assert ElementTree.XML(metadata[METADATA_KEY]["narrow"]).get("width") == str(NARROW)
    assert metadata[METADATA_KEY]["alt"] == "Timeline. On gevent: No task was sent."


def test_save_selects_the_format_by_suffix(tmp_path):
    timeline = RecordBuilder().build().timeline()
    timeline.save(tmp_path / "figure.svg")
    assert (tmp_path / "figure.svg").read_text("utf-8") == timeline.svg()
    with pytest.raises(lab.LabError, match=r"figure\.pdf' is neither"):
        timeline.save(tmp_path / "figure.pdf")
