"""Check a learner's program in two steps: record its scenario, then evaluate the record."""

import random
from pathlib import Path

from lab.errors import LabError, WorkerError
from lab.rendering import formatting
from lab.workshop.catalog import Exercise
from lab.workshop.checking.context import CheckContext, MissingTaskError
from lab.workshop.checking.expectations import Expectation
from lab.workshop.checking.preconditions import PreconditionError, check_preconditions
from lab.workshop.checking.result import CheckResult
from lab.workshop.checking.scenario_run import ScenarioRecord, ScenarioRun
from lab.workshop.workspace import history
from lab.workshop.workspace.directory import Workspace
from lab.workshop.workspace.progress import compute_fingerprint


def check_exercise(
    workspace: Workspace, exercise: Exercise, seed: int | None = None
) -> CheckResult:
    """Keep and check the learner's file, and save a conclusive verdict in their progress.

    `seed` determines the scenario's input, and is random by default. A fault in the file is a
    failed result; a fault in the set-up raises `LabError`.
    """
    workspace.read_progress(exercise)  # Rejects a newer format before a run is spent.
    try:
        program = workspace.read_program(exercise)
    except LabError as error:
        return _build_failure(exercise, "The file can be read", error, "Fix that, and check again.")
    seed = random.getrandbits(64) if seed is None else seed
    warnings = []
    try:
        history.keep_program(workspace, exercise, workspace.read_file(exercise.file))
    except LabError as error:
        warnings.append(f"This version was not kept. {error}")
    result = _check_file(exercise, workspace.get_program_path(exercise), seed)
    result.warnings.extend(warnings)
    if result.verdict != "inconclusive":
        try:
            workspace.save_verdict(exercise, compute_fingerprint(program), result.verdict)
        except LabError as error:
            result.warnings.append(f"Your progress was not saved. {error}")
    return result


def record_scenario(exercise: Exercise, file: Path, seed: int) -> ScenarioRecord:
    """Run `file` on live workers. Raise `WorkerError` or `MissingTaskError` if it cannot run."""
    context = CheckContext(file)
    exercise.create_scenario(random.Random(seed)).run(context)
    return context.build_record(seed)


def evaluate_record(exercise: Exercise, record: ScenarioRecord) -> CheckResult:
    """Return the result for `record`. This is a pure function."""
    run = ScenarioRun(record)
    try:
        check_preconditions(run)
    except PreconditionError as error:
        return CheckResult(exercise, [error.expectation], run.outcome)
    scenario = exercise.create_scenario(random.Random(record["seed"]))
    return CheckResult(exercise, list(scenario.evaluate_run(run)), run.outcome)


def _check_file(exercise: Exercise, file: Path, seed: int) -> CheckResult:
    try:
        record = record_scenario(exercise, file, seed)
    except MissingTaskError as error:
        hint = "The checker sends that task by name. Add what tasks you like, but keep that one."
        return _build_failure(exercise, "The starter's tasks are still there", error, hint)
    except WorkerError as error:
        hint = "Fix that first. Each check starts fresh workers, so nothing needs a restart."
        return _build_failure(exercise, "The file loads, and its worker stays up", error, hint)
    return evaluate_record(exercise, record)


def _build_failure(exercise: Exercise, description: str, error: LabError, hint: str) -> CheckResult:
    observed = formatting.shorten_paths(str(error))
    return CheckResult(exercise, [Expectation(description, False, observed, hint)])
