from types import SimpleNamespace

import pytest

from lab.workshop.catalog import EXERCISES
from lab.workshop.checking import feedback
from lab.workshop.checking.expectations import Expectation
from lab.workshop.checking.result import CheckResult
from tests.unit.workshop.programs import PRICE_LOOKUP
from tests.unit.workshop.recording import evaluate_stored_record
from tools.harness import ROOT

MET = Expectation("First", True, "Not shown.", "Hint of first.")
UNSURE = Expectation("Second", False, "It was late.", "Hint of second.", may_be_load_related=True)
MISSED = Expectation("Third", False, "It saved <b>.", "Call `save` once.")


def create_result(*expectations):
    return CheckResult(PRICE_LOOKUP, list(expectations))


def test_text_has_the_hint_of_the_first_miss_that_load_cannot_explain():
    assert feedback.format_result(create_result(MET, UNSURE, MISSED)).splitlines() == [
        "01_price_lookup: failed",
        "  ok      First",
        "  unsure  Second",
        "            It was late.",
        "  FAILED  Third",
        "            It saved <b>.",
        "",
        "  Call `save` once.",
    ]


def test_json_has_the_released_keys():
    assert create_result(MET, UNSURE, MISSED).to_json() == {
        "name": "01_price_lookup",
        "verdict": "failed",
        "expectations": [
            {"claim": "First", "status": "met", "saw": None},
            {"claim": "Second", "status": "unsure", "saw": "It was late."},
            {"claim": "Third", "status": "missed", "saw": "It saved <b>."},
        ],
        "hint": "Call `save` once.",
        "task_seconds": 0,
    }


def test_inconclusive_result_reports_the_load_and_no_hint():
    result = create_result(MET, UNSURE)
    text = feedback.format_result(result)
    assert text.startswith("01_price_lookup: inconclusive")
    assert "too busy" in text
    assert UNSURE.hint not in text
    assert result.to_json()["hint"] is None


def test_observation_is_not_repeated_for_consecutive_misses():
    text = feedback.format_result(create_result(MISSED, MISSED, MISSED, MET, MISSED))
    assert text.count(MISSED.observed) == 2


def test_html_escapes_observations_and_labels_each_status():
    html = feedback.render_result_html(create_result(MET, UNSURE, MISSED))
    assert "It saved &lt;b&gt;." in html
    assert "<p>Call <code>save</code> once.</p>" in html
    assert MET.observed not in html
    assert all(f'aria-label="{status}"' in html for status in ("met", "unsure", "missed"))


def test_task_seconds_counts_overlapping_attempts_once():
    spans = [(0, 2), (0.5, 0.5), (1, 2), (5, 1), (None, None)]
    attempts = [SimpleNamespace(started_at=at, duration=seconds) for at, seconds in spans]
    assert CheckResult(PRICE_LOOKUP, [], SimpleNamespace(attempts=attempts)).task_seconds == 4


def test_documented_example_is_the_actual_output():
    text = feedback.format_result(evaluate_stored_record("account_export-starter"))
    assert text in (ROOT / "docs/workshop/index.md").read_text()


@pytest.mark.parametrize("exercise", EXERCISES, ids=lambda exercise: exercise.slug)
def test_starter_timeline_names_the_tasks(exercise):
    outcome = evaluate_stored_record(f"{exercise.slug}-starter").outcome
    svg = outcome.timeline().svg()
    assert all(task.short_name in svg for task in outcome.tasks)
