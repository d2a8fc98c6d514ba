"""`Report` as a container of outcomes."""

import copy

import pytest

import lab
from tests.unit.model.record_builder import RecordBuilder
from tools.site.recordings import load_outcome


@pytest.fixture
def report():
    return lab.Report(load_outcome("bare-except", pool) for pool in ["gevent", "prefork"])


def test_outcome_is_selected_by_index_or_pool(report):
    assert report["prefork"] is report[1] is report[-1]
    assert [outcome.pool for outcome in report] == ["gevent", "prefork"]


def test_unknown_pool_suggests_a_close_one(report):
    with pytest.raises(lab.LabError, match=r"'gevnt' in this report\. Did you mean gevent\?"):
        report["gevnt"]


def test_single_run_forwards_its_attributes(report):
    assert lab.Report([report[0]]).kinds == {"timeout-swallowed"}


def test_attribute_of_several_runs_asks_for_an_index(report):
    with pytest.raises(AttributeError, match=r"has 2 runs\. Pick one: report\[0\]\.verdict"):
        _ = report.verdict


@pytest.mark.parametrize("run_count", [1, 2])
def test_misspelled_attribute_is_reported_as_missing(report, run_count):
    with pytest.raises(AttributeError, match=r"^'Report' object has no attribute 'verdikt'$"):
        _ = lab.Report(report.outcomes[:run_count]).verdikt


def test_report_can_be_copied(report):
    assert copy.copy(report).outcomes == report.outcomes


def test_addition_concatenates_the_runs(report):
    assert (report + lab.Report([report[0]])).outcomes == [*report, report[0]]


def test_outcome_is_saved_as_a_report_of_one_run(report, tmp_path):
    report[1].save(tmp_path / "run.json")
    assert lab.load(tmp_path / "run.json").to_json()["runs"] == [report[1].to_json()]


def test_save_to_a_missing_directory_raises_lab_error(report, tmp_path):
    with pytest.raises(lab.LabError, match=r"Cannot write .*run\.json: No such file"):
        report.save(tmp_path / "missing" / "run.json")


def test_log_shortens_the_paths_of_installed_code():
    outcome = RecordBuilder().build()
    outcome.record["logs"]["worker"] = 'File "/env/lib/python3.15/site-packages/celery/app.py"'
    assert outcome.log == 'File "celery/app.py"'
