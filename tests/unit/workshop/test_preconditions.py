import pytest

from tests.unit.workshop.programs import PRICE_LOOKUP, PROGRAMS_BY_NAME, TASK_BODY
from tests.unit.workshop.recording import evaluate_stored_record

BODY_LINE = PRICE_LOOKUP.starter.splitlines().index(TASK_BODY) + 1
LOCATION = f"in refresh(), line {BODY_LINE} of 01_price_lookup.py"


@pytest.mark.parametrize(
    ("label", "description", "observed"),
    [
        ("name-error", "The program runs without crashing", f"NameError {LOCATION}: name 'sav'"),
        ("wrong-arguments", "The program runs without crashing", "raised TypeError"),
        ("unknown-queue", "Every task reaches a worker", "queue 'cpu', and stayed there"),
        ("expired", "Every task starts", "never started, and Celery stored REVOKED"),
        ("infinite-loop", "Every task ends", f"still running after 8 s {LOCATION}"),
    ],
)
def test_missed_precondition_replaces_the_expectations(label, description, observed):
    program = PROGRAMS_BY_NAME[f"price_lookup-{label}"]
    result = evaluate_stored_record(program.name)
    (expectation,) = result.expectations
    assert (result.verdict, expectation.description) == ("failed", description)
    assert observed in expectation.observed
    assert program.expected_hint in expectation.hint
