"""The essay's stored runs, and the command that records them."""

import re
import threading
import time

import pytest
from click.testing import CliRunner

from lab.report import Outcome
from tests.docs.site.stalls import add_stall
from tools.site import record_essay, recordings
from tools.site.essay import runner, store
from tools.site.essay.experiments import EXPERIMENTS
from tools.site.record_cases import MAX_ATTEMPT_COUNT

NAME = "io-none-hard-gevent"
MAX_LINE_LENGTH = 42


def test_every_recording_is_current():
    reasons = {name: store.describe_staleness(item) for name, item in EXPERIMENTS.items()}
    stale = {name: reason for name, reason in reasons.items() if reason}
    assert stale == {}, f"Run: {store.RECORD_STALE_COMMAND}"


def test_every_recording_ran_its_own_source_on_its_own_pool_and_has_no_local_path():
    for name, experiment in EXPERIMENTS.items():
        outcome = store.load_outcome(name)
        (worker,) = outcome.workers
        assert (worker.pool, worker.guarded) == (experiment.worker.pool, experiment.worker.guard)
        frame = outcome.main.frame
        assert frame.file == "tasks.py"
        assert experiment.source.split("\n")[frame.line - 1] == frame.source
        assert not re.findall(r"""["' (]/\w+/\S*""", store.get_path(name).read_text("utf-8"))


def test_the_tasks_fit_a_phone():
    lines = {line for item in EXPERIMENTS.values() for line in item.functions.split("\n")}
    assert [line for line in lines if len(line) > MAX_LINE_LENGTH] == []


@pytest.fixture
def valid_outcome():
    return store.load_outcome(NAME)


@pytest.fixture
def invoke_recorder(monkeypatch, tmp_path, valid_outcome):
    """Invoke the command. Its runs return `outcomes` in order, and it writes to `tmp_path`."""
    monkeypatch.setattr(recordings, "RECORDINGS_DIRECTORY", tmp_path)

    def invoke(arguments, outcomes):
        remaining_outcomes = iter(outcomes)
        monkeypatch.setattr(runner, "run_experiment", lambda *_, **__: next(remaining_outcomes))
        return CliRunner().invoke(record_essay.main, arguments, catch_exceptions=False)

    return invoke


def test_an_overloaded_run_is_repeated(invoke_recorder, valid_outcome):
    result = invoke_recorder([NAME], [add_stall(valid_outcome), valid_outcome])
    assert "Recorded 1 runs. Inconclusive runs repeated: 1." in result.stdout
    assert store.describe_staleness(EXPERIMENTS[NAME]) is None


def test_nothing_is_stored_if_every_attempt_is_overloaded(invoke_recorder, valid_outcome):
    result = invoke_recorder([NAME], [add_stall(valid_outcome)] * MAX_ATTEMPT_COUNT)
    assert result.exit_code == 2
    assert f"{NAME}: The machine was overloaded" in result.stderr
    assert not store.get_path(NAME).exists()


def test_a_kept_inconclusive_run_is_stale(invoke_recorder, valid_outcome):
    assert invoke_recorder([NAME, "--keep-inconclusive"], [add_stall(valid_outcome)]).exit_code == 0
    assert "overloaded" in store.describe_staleness(EXPERIMENTS[NAME])


def test_only_missing_and_outdated_recordings_are_stale(invoke_recorder, valid_outcome):
    current, edited, missing = (
        EXPERIMENTS[f"io-none-{limit}-gevent"] for limit in ("hard", "soft", "both")
    )
    store.save_outcome(current, valid_outcome)
    store.save_outcome(edited._replace(functions=f"{edited.functions}# Older.\n"), valid_outcome)
    assert store.describe_staleness(edited) == "its source has changed"
    assert store.describe_staleness(missing) == "it has no recording"
    result = invoke_recorder(["io-none-*-gevent", "--stale"], [valid_outcome] * 2)
    assert "Recorded 2 runs" in result.stdout


def test_a_recording_of_another_celery_release_is_stale(invoke_recorder, valid_outcome):
    events = [
        {**event, "versions": {"celery": "5.0.0"}} if "versions" in event else event
        for event in valid_outcome.record["events"]
    ]
    invoke_recorder([NAME], [Outcome({**valid_outcome.record, "events": events})])
    assert store.describe_staleness(EXPERIMENTS[NAME]) == "it was recorded on Celery 5.0.0"


def test_a_misspelled_name_is_rejected_before_any_run(invoke_recorder):
    result = invoke_recorder(["io-nonne-hard-gevent"], [])
    assert result.exit_code == 2
    assert NAME in result.stderr


@pytest.mark.parametrize(("cpu_seconds", "expected_concurrency"), [(60, 2), (0, 6)])
def test_only_cpu_bound_runs_are_limited_to_the_core_count(
    monkeypatch, cpu_seconds, expected_concurrency
):
    barrier, running, running_counts = threading.Barrier(expected_concurrency, timeout=60), [], []

    def run_experiment(experiment, progress):
        running.append(experiment)
        running_counts.append(len(running))
        progress(0, 1)
        barrier.wait()
        time.sleep(0.05)  # A run that the scheduler failed to block would start now.
        running.pop()

    monkeypatch.setattr(runner, "run_experiment", run_experiment)
    experiments = [EXPERIMENTS[NAME]._replace(cpu_seconds=cpu_seconds)] * 6
    with runner.create_executor() as executor:
        list(executor.map(runner.CoreScheduler(2).run_experiment, experiments))
    assert max(running_counts) == expected_concurrency
