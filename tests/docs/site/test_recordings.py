"""The stored runs, and the command that records them."""

import json
import re

import pytest
from click.testing import CliRunner

import lab
from lab import cases
from lab.rendering import formatting
from lab.report import FORMAT
from tests.docs.site.stalls import add_stall
from tools.site import case_groups, record_cases, recordings
from tools.site.essay.experiments import EXPERIMENTS

RECORDINGS = [("explorer", name) for name in cases.list_names()]
RECORDINGS += [("versions", name) for name in case_groups.VERSIONED_CASES]


def test_the_explorer_lists_every_case_once():
    listed_names = [name for group in case_groups.CASE_GROUPS.values() for name in group]
    assert sorted(listed_names) == sorted(cases.list_names())
    assert len(listed_names) >= 25


def test_the_directory_has_no_orphaned_recording():
    expected_paths = {recordings.get_path(collection, name) for collection, name in RECORDINGS}
    expected_paths |= {recordings.get_path("essay", name) for name in EXPERIMENTS}
    assert set(recordings.RECORDINGS_DIRECTORY.rglob("*.json")) == expected_paths


@pytest.mark.parametrize(("collection", "name"), RECORDINGS)
def test_a_recording_is_current_valid_and_has_no_local_path(collection, name):
    report = recordings.load_report(collection, name)
    text = recordings.get_path(collection, name).read_text("utf-8")
    assert json.loads(text)["source"] == recordings.hash_source(name), (
        f"The case has changed. Run: python -m tools.site.record_cases {collection} {name}"
    )
    assert not re.findall(r"""["' (]/\w+/\S*""", text)
    assert [run.reason for run in report if run.machine_overloaded or run.cut_off] == []


def test_the_explorers_recordings_have_everything_that_the_current_format_records():
    paths = [recordings.get_path("explorer", name) for name in cases.list_names()]
    assert {json.loads(path.read_bytes())["format"] for path in paths} == {FORMAT}, (
        "Run: python -m tools.site.record_cases explorer"
    )


def test_each_column_has_a_run_on_its_pool():
    for name in cases.list_names():
        report = recordings.load_report("explorer", name)
        pools = [formatting.format_pools(outcome).replace(" ", "") for outcome in report]
        assert pools == list(recordings.COLUMNS)


@pytest.fixture
def valid_outcome():
    return recordings.load_outcome("sleep", "gevent")


@pytest.fixture
def overloaded_outcome(valid_outcome):
    return add_stall(valid_outcome)


@pytest.fixture
def invoke_recorder(monkeypatch, tmp_path, valid_outcome):
    """Invoke the command. Its runs return `outcomes` in order, and it writes to `tmp_path`."""

    def invoke(case, outcomes):
        remaining_outcomes = iter(outcomes)
        monkeypatch.setattr(record_cases, "_run_cases", lambda *_: [next(remaining_outcomes)])
        monkeypatch.setattr(recordings, "RECORDINGS_DIRECTORY", tmp_path)
        return CliRunner().invoke(record_cases.main, ["explorer", case], catch_exceptions=False)

    return invoke


def test_overloaded_runs_are_repeated_and_counted(
    invoke_recorder, valid_outcome, overloaded_outcome
):
    outcomes = [overloaded_outcome, valid_outcome, overloaded_outcome, *[valid_outcome] * 5]
    result = invoke_recorder("sleep", outcomes)
    assert result.exit_code == 0
    assert "Recorded 6 runs. Runs repeated because the machine was overloaded: 2." in result.stdout
    report = recordings.load_report("explorer", "sleep")
    assert [outcome.machine_overloaded for outcome in report] == [False] * 6


def test_nothing_is_stored_if_every_attempt_is_overloaded(
    invoke_recorder, overloaded_outcome, tmp_path
):
    result = invoke_recorder("sleep", [overloaded_outcome] * record_cases.MAX_ATTEMPT_COUNT)
    assert result.exit_code == 2
    assert "No valid run of sleep in 5 attempts. The machine was overloaded" in result.stderr
    assert list(tmp_path.iterdir()) == []


def test_a_misspelled_case_is_rejected_before_any_run(invoke_recorder):
    result = invoke_recorder("bare-exept", [])
    assert result.exit_code == 2
    assert "bare-except" in result.stderr


@pytest.mark.slow
def test_a_live_run_has_the_same_summary_after_it_is_stored(tmp_path):
    report = lab.run("finally-return")
    recordings.save_outcomes(tmp_path / "run.json", "digest", report)
    assert str(lab.load(tmp_path / "run.json")) == str(report)
