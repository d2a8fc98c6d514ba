"""The exercises are divided among three files, which run in parallel."""

import pytest

from lab.workshop.catalog import EXERCISES
from tests.integration.workshop.live_checks import assert_reproduces_record, parametrize_programs
from tests.unit.workshop.programs import PROGRAMS_BY_NAME
from tools.measurements.incident_logs import format_handouts

pytestmark = pytest.mark.slow


@parametrize_programs(range(10, len(EXERCISES) + 1), excluded_name="incident-starter")
def test_live_run_reproduces_the_stored_record(program, tmp_path):
    assert_reproduces_record(program, tmp_path)


def test_incident_starter_reproduces_the_record_and_the_symptoms_in_the_handouts(tmp_path):
    outcome = assert_reproduces_record(PROGRAMS_BY_NAME["incident-starter"], tmp_path).outcome
    handouts = format_handouts(outcome, tmp_path)
    assert "received" not in handouts["cpu-worker-log.txt"]
    assert "site/news is gone" in handouts["io-worker-log.txt"]
    assert handouts["io-worker-log.txt"].count("site/pricing stored") == 2
    assert handouts["io-worker-log.txt"].count("site/archive stored") >= 2
    assert {"loop-blocked", "timeout-swallowed"} <= outcome.kinds
    assert {attempt.worker.name for attempt in outcome.attempts} == {"io"}
