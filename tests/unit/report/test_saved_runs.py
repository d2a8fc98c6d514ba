"""Files that earlier releases saved load with the same results."""

import json
from typing import get_args

import pytest

import lab
from celery_timeout_agent.protocol import Event
from lab.analysis import KINDS
from lab.report.saved_format import FORMAT
from tests.unit.report.saved_runs import ALL_FINDINGS_FILE, DIRECTORY, FILES

PRINTABLE_FILES = [file for file in FILES if file.with_suffix(".txt").exists()]


def get_stem(file):
    return file.stem


def read_with_current_wording(file):
    text = file.read_text("utf-8")
    return text.replace("was starved: it stood still", "was overloaded: it stalled")


def serialize(data):
    """Return text to compare, because NaN is not equal to itself."""
    return json.dumps(data, indent=1, sort_keys=True)


@pytest.mark.parametrize("file", sorted({*PRINTABLE_FILES} - {ALL_FINDINGS_FILE}), ids=get_stem)
def test_json_is_what_was_saved(file):
    expected = json.loads(read_with_current_wording(file)) | {"format": FORMAT}
    assert serialize(lab.load(file).to_json()) == serialize(expected)


def test_earliest_file_has_the_same_states_and_kinds():
    report = lab.load(ALL_FINDINGS_FILE)
    for saved, outcome in zip(
        json.loads(ALL_FINDINGS_FILE.read_text())["runs"], report, strict=True
    ):
        actual = outcome.to_json()
        for field in "target", "pool", "states", "exception", "result_after", "body_ran", "verdict":
            assert actual[field] == saved[field]
        assert outcome.kinds == {finding["kind"] for finding in saved["findings"]}
    assert set().union(*(outcome.kinds for outcome in report)) == set(KINDS)


@pytest.mark.parametrize("file", PRINTABLE_FILES, ids=get_stem)
def test_summary_is_what_was_printed(file):
    """The words are compared, because a longer word moves the line breaks."""
    expected = read_with_current_wording(file.with_suffix(".txt"))
    assert str(lab.load(file)).split() == expected.split()


@pytest.mark.parametrize("file", FILES, ids=get_stem)
def test_load_save_load_changes_nothing(file, tmp_path):
    first = lab.load(file)
    first.save(tmp_path / "run.json")
    second = lab.load(tmp_path / "run.json")
    assert serialize(second.to_json()) == serialize(first.to_json())
    assert second.timeline().svg() == first.timeline().svg()


def test_states_and_arguments_that_are_not_strings_are_printed():
    report = lab.load(DIRECTORY / "unprintable-values.json")
    assert report.task("no_state").states == ["None", "SUCCESS"]
    assert "50, then SUCCESS" in str(report)
    assert "add('x')" in str(report)


def test_files_hold_every_kind_of_event_that_can_be_saved():
    declared_kinds = {
        kind for event in get_args(Event) for kind in get_args(event.__annotations__["kind"])
    }
    records = [outcome.record for file in FILES for outcome in lab.load(file)]
    saved_kinds = {event["kind"] for record in records for event in record["events"]}
    # A run with a failed worker raises `WorkerError`, and has no report.
    assert saved_kinds == declared_kinds - {"worker-failed"}
