"""Hints, solutions and progress, shared by the command and the notebook."""

from collections.abc import Callable
from contextlib import suppress

from lab.errors import LabError
from lab.workshop.catalog import EXERCISES, Exercise
from lab.workshop.workspace.directory import Workspace
from lab.workshop.workspace.progress import ExerciseProgress, compute_fingerprint


def reveal_hints(
    workspace: Workspace, exercise: Exercise, count: int | None, format_call: Callable[[int], str]
) -> list[str]:
    """Return a paragraph for each of the first `count` hints; by default, one more than before.

    `format_call` returns the call with which the learner asks for a given number of hints.
    """
    total_count = len(exercise.hints)
    if count is not None and count not in range(1, total_count + 1):
        raise LabError(f"{exercise.name} has hints 1 to {total_count}, not {count!r}.")
    with workspace.acquire_lock():
        seen_count = max(workspace.read_progress(exercise).hints, 0)
        count = int(count or min(seen_count + 1, total_count))
        numbered_hints = enumerate(exercise.hints[:count], 1)
        paragraphs = [f"Hint {number} of {total_count}: {hint}" for number, hint in numbered_hints]
        try:
            with workspace.edit_progress(exercise) as progress:
                progress.hints = min(max(seen_count, count), total_count)
        except LabError as error:
            if count < total_count:
                paragraphs.append(
                    f"Your progress was not saved. {error} For the next hint, run "
                    f"`{format_call(count + 1)}`."
                )
    if count == total_count:
        paragraphs.append("That was the last hint. Next is the worked solution.")
    return paragraphs


def reveal_solution(workspace: Workspace, exercise: Exercise) -> str:
    """Return the solution, and record that the learner has seen it if the directory allows."""
    workspace.read_progress(exercise)  # Rejects a newer format.
    with suppress(LabError), workspace.edit_progress(exercise) as progress:
        progress.saw_solution = True
    return exercise.solution


def build_progress_rows(workspace: Workspace) -> list[dict[str, str]]:
    """Return one table row for each exercise."""
    rows = []
    for exercise in EXERCISES:
        progress = workspace.read_progress(exercise)
        rows.append(
            {
                "Exercise": exercise.name,
                "Title": exercise.title,
                "Status": _describe_status(workspace, exercise, progress),
                "Help": _describe_help(exercise, progress),
            }
        )
    return rows


def _describe_status(workspace: Workspace, exercise: Exercise, progress: ExerciseProgress) -> str:
    try:
        fingerprint = compute_fingerprint(workspace.read_program(exercise))
    except LabError:
        return "unreadable" if workspace.get_program_path(exercise).exists() else "missing"
    if progress.verdict:
        return progress.verdict + ("" if fingerprint == progress.checked else ", edited since")
    return "not started" if fingerprint == compute_fingerprint(exercise.starter) else "not checked"


def _describe_help(exercise: Exercise, progress: ExerciseProgress) -> str:
    parts = [f"{progress.hints} of {len(exercise.hints)} hints"] if progress.hints > 0 else []
    if progress.saw_solution:
        parts.append("solution")
    return ", ".join(parts)
