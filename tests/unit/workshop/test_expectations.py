"""Each program's verdict and hint, from its stored record."""

import copy
import gzip
import random
import re

import pytest

from lab.workshop.catalog import EXERCISES
from lab.workshop.checking import feedback
from lab.workshop.checking.checker import evaluate_record
from lab.workshop.checking.scenario_run import ScenarioRun
from tests.unit.workshop.programs import PRICE_LOOKUP, PROGRAMS, PROGRAMS_BY_NAME
from tests.unit.workshop.recording import RECORDS_DIRECTORY, evaluate_stored_record, load_record

each_exercise = pytest.mark.parametrize("exercise", EXERCISES, ids=lambda exercise: exercise.slug)


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.name)
def test_program_gets_its_verdict_and_only_its_own_hint(program):
    result = evaluate_stored_record(program.name)
    assert result.verdict == program.expected_verdict, feedback.format_result(result)
    phrases = {other.expected_hint for other in PROGRAMS if other.exercise == program.exercise}
    hint = result.to_json()["hint"] or ""
    matches = {phrase for phrase in phrases - {None} if phrase in hint}
    assert matches == {program.expected_hint} - {None}, hint


@each_exercise
def test_exercise_has_two_correct_fixes_and_two_incorrect_ones_with_distinct_hints(exercise):
    starter, *fixes = (program for program in PROGRAMS if program.exercise == exercise)
    assert sum(fix.expected_hint is None for fix in fixes) >= 2
    assert len({fix.expected_hint for fix in fixes} - {None, starter.expected_hint}) >= 2


@each_exercise
def test_solution_output_for_one_seed_does_not_pass_for_another(exercise):
    record = load_record(f"{exercise.slug}-solution")
    result = evaluate_record(exercise, record | {"seed": record["seed"] + 1})
    assert not all(expectation.met for expectation in result.expectations)


def test_evaluation_modifies_neither_the_record_nor_the_global_rng():
    record = load_record("price_lookup-starter")
    original_record, rng_state = copy.deepcopy(record), random.getstate()
    first, second = (evaluate_record(PRICE_LOOKUP, record) for _ in range(2))
    assert first.expectations == second.expectations
    assert (record, random.getstate()) == (original_record, rng_state)


def test_swallowed_timeout_is_reported_with_the_handler_location():
    observed = evaluate_stored_record("price_lookup-starter").first_miss.observed
    line_number = PRICE_LOOKUP.starter.splitlines().index("    except:") + 1
    assert f"ended in current_price(), line {line_number} of 01_price_lookup.py." in observed


@pytest.mark.parametrize(
    ("kinds", "expected_rows"),
    [
        (["inserted", "inserted"], [0, 1]),
        (["inserted", "inserted", "saved"], [2]),
        (["saved", "locked", "inserted"], [0, 2]),
    ],
)
def test_save_replaces_rows_and_insert_appends(kinds, expected_rows):
    call_log = [
        {"kind": kind, "key": key, "value": index, "pid": 1}
        for index, kind in enumerate(kinds)
        for key in ("key", "other key")
    ]
    run = ScenarioRun(load_record("price_lookup-solution") | {"call_log": call_log})
    assert run.get_rows("key") == expected_rows


def test_there_is_one_record_for_each_program_and_none_has_a_local_path():
    files = {file.name.removesuffix(".json.gz"): file for file in RECORDS_DIRECTORY.iterdir()}
    assert files.keys() == PROGRAMS_BY_NAME.keys()
    for name, file in files.items():
        roots = re.findall(rb'"/([\w-]+)/', gzip.decompress(file.read_bytes()))
        assert set(roots) <= {b"my-lab", b"python", b"project"}, name
