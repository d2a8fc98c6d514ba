"""Run a program live, and compare the run with its stored record.

The unit tests prove each stored record's exact verdict and hint. A live run on a loaded machine may
correctly be inconclusive, so it must reproduce only the facts that load cannot change.
"""

import pytest

from lab.workshop.checking import feedback
from lab.workshop.checking.checker import evaluate_record
from lab.workshop.checking.scenario_run import ScenarioRun
from tests.unit.workshop.programs import PROGRAMS
from tests.unit.workshop.recording import evaluate_stored_record, load_record, record_program


def parametrize_programs(exercise_numbers, excluded_name=None):
    programs = [
        program
        for program in PROGRAMS
        if program.exercise.number in exercise_numbers and program.name != excluded_name
    ]
    return pytest.mark.parametrize("program", programs, ids=lambda program: program.name)


def assert_reproduces_record(program, directory):
    """Run `program` once in `directory`, assert as described above, and return its result."""
    record = record_program(program, directory)
    result = evaluate_record(program.exercise, record)
    stored_result, text = evaluate_stored_record(program.name), feedback.format_result(result)
    assert _describe_jobs(record) == _describe_jobs(load_record(program.name)), text
    if (result.verdict, _list_descriptions(result)) == ("inconclusive", ["Every task starts"]):
        return result  # A recorded delay used up a task's limit before its body started.
    assert _list_descriptions(result) == _list_descriptions(stored_result), text

    # Load can make an expectation unsure. Up to the first miss, it cannot reverse one.
    for actual, stored in zip(result.expectations, stored_result.expectations, strict=True):
        assert actual.status in (stored.status, "unsure"), text
        if stored is stored_result.first_miss:
            assert actual.status == "unsure" or actual.hint == stored.hint, text
            break
    return result


def _list_descriptions(result):
    return [expectation.description for expectation in result.expectations]


def _describe_jobs(record):
    """Return the task, queue, pool and limits of each job's first attempt, by label."""
    run = ScenarioRun(record)
    attempts = {label: run.get_job(label).task.attempts[0] for label in record["jobs"]}
    return {
        label: (
            attempt.task.name,
            attempt.queue,
            attempt.worker and attempt.worker.label,
            attempt.soft_limit,
            attempt.hard_limit,
        )
        for label, attempt in attempts.items()
    }
