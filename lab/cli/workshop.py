"""`celery-lab check`, `hint`, `solution`, `reset`, `versions`, `restore` and `progress`."""

import json
import os
import shlex
import sys
from collections import Counter
from contextlib import suppress
from functools import partial

import click

from lab.cli import exit_codes, output
from lab.errors import LabError
lazy from lab.notebook.display import table
lazy from lab.workshop import catalog
lazy from lab.workshop.checking import checker, feedback
lazy from lab.workshop.checking.result import CheckResult
lazy from lab.workshop.workspace import actions, history
lazy from lab.workshop.workspace.directory import Workspace, find_workspace

CHECK_FORMAT = 1


def _complete_exercise(
    context: click.Context, parameter: click.Parameter, prefix: str
) -> list[str]:
    return [exercise.name for exercise in catalog.EXERCISES if exercise.name.startswith(prefix)]


_exercise_argument = click.argument("name", metavar="EXERCISE", shell_complete=_complete_exercise)
_directory_option = click.option(
    "--dir",
    "directory",
    type=click.Path(readable=False),
    metavar="DIR",
    help="The directory that `celery-lab start` made (default: the current one, or ./my-lab).",
)


@click.command("check")
@click.argument("names", nargs=-1, metavar="[EXERCISE]...", shell_complete=_complete_exercise)
@output.json_option
@_directory_option
def check_exercises(names: tuple[str, ...], as_json: bool, directory: str | None) -> int:
    """Run your exercises on real workers, and check what they do.

    EXERCISE is a name, number or file; the default is all of them. Each timeline is saved in the
    directory's timelines/.

    Exit status: 0 if all passed, 1 if any failed, 2 for bad input or a broken set-up, 3 if the
    machine was too busy to tell.
    """
    exercises = dict.fromkeys(map(catalog.find_exercise, names)) or catalog.EXERCISES
    workspace = find_workspace(directory, names)
    entries: list[dict[str, object]] = []
    with output.ProgressBar("Checking exercises") as progress_bar:
        for exercise in exercises:
            progress_bar.update(len(entries), len(exercises))
            result = checker.check_exercise(workspace, exercise)
            timeline = _save_timeline(workspace, result)
            if as_json:
                sys.stderr.writelines(f"celery-lab: {warning}\n" for warning in result.warnings)
            else:
                footer = f"\n\n  Timeline: {os.path.relpath(timeline)}" if timeline else ""
                progress_bar.print_line(f"{feedback.format_result(result)}{footer}\n")
            entries.append({**result.to_json(), "timeline": timeline})
    verdicts = Counter(entry["verdict"] for entry in entries)
    if as_json:
        print(json.dumps({"format": CHECK_FORMAT, "exercises": entries}))
    elif len(entries) > 1:
        print(", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common()))
    elif verdicts["failed"]:
        print(f"Stuck? celery-lab hint {entries[0]['name']}")
    if verdicts["failed"]:
        return exit_codes.FAILED
    return exit_codes.INCONCLUSIVE if verdicts["inconclusive"] else exit_codes.OK


def _save_timeline(workspace: Workspace, result: CheckResult) -> str | None:
    if result.outcome is None:
        return None
    try:
        figure = result.outcome.timeline().svg().encode()
        return str(workspace.write_file(f"timelines/{result.exercise.name}.svg", figure))
    except LabError as error:
        result.warnings.append(f"The timeline was not saved. {error}")
        return None


@click.command("hint")
@_exercise_argument
@click.argument("count", type=int, required=False)
@_directory_option
def show_hint(name: str, count: int | None, directory: str | None) -> None:
    """Show the next hint for an exercise.

    EXERCISE is a name, number or file. With COUNT, show that many hints.
    """
    exercise, workspace = catalog.find_exercise(name), find_workspace(directory, [name])
    format_call = partial(_format_command, "hint", workspace, exercise)
    hints = actions.reveal_hints(workspace, exercise, count, format_call)
    print("\n\n".join(map(feedback.wrap_paragraph, hints)))


@click.command("solution")
@_exercise_argument
@_directory_option
def show_solution(name: str, directory: str | None) -> None:
    """Show an exercise's worked solution.

    EXERCISE is a name, number or file. Your file is not changed.
    """
    exercise = catalog.find_exercise(name)
    print(actions.reveal_solution(find_workspace(directory, [name]), exercise), end="")


@click.command("reset")
@_exercise_argument
@_directory_option
def reset_exercise(name: str, directory: str | None) -> None:
    """Restore an exercise's starter, and keep a copy of your work.

    EXERCISE is a name, number or file.
    """
    exercise = catalog.find_exercise(name)
    _restore_program(
        find_workspace(directory, [name]), exercise, exercise.starter.encode(), "the starter"
    )


@click.command("versions")
@_exercise_argument
@click.argument("number", type=int, required=False)
@_directory_option
def show_versions(name: str, number: int | None, directory: str | None) -> None:
    """List the kept versions of your work on an exercise.

    EXERCISE is a name, number or file. With NUMBER, print that version.
    """
    exercise, workspace = catalog.find_exercise(name), find_workspace(directory, [name])
    if number is not None:
        version = history.find_version(workspace, exercise, number)
        print(history.decode_program(version.content), end="")
    elif rows := history.build_version_rows(workspace, exercise):
        print(table(rows))
        print(f"\nTo get one back: {_format_command('restore', workspace, exercise, 'VERSION')}")
    else:
        print(history.describe_empty_history(exercise))


@click.command("restore")
@_exercise_argument
@click.argument("number", type=int)
@_directory_option
def restore_version(name: str, number: int, directory: str | None) -> None:
    """Put a kept version back in an exercise's file.

    EXERCISE is a name, number or file. NUMBER is a version that `celery-lab versions` lists.
    The version that it replaces is kept too.
    """
    exercise, workspace = catalog.find_exercise(name), find_workspace(directory, [name])
    version = history.find_version(workspace, exercise, number)
    _restore_program(workspace, exercise, version.content, f"version {number}")


def _restore_program(
    workspace: Workspace, exercise: catalog.Exercise, content: bytes, label: str
) -> None:
    replacement = history.restore_program(workspace, exercise, content)
    print(f"{exercise.file} is {label} again.")
    if replacement:
        command = _format_command("restore", workspace, exercise, replacement.version.number)
        print(history.describe_replacement(replacement, command))


def _format_command(
    name: str, workspace: Workspace, exercise: catalog.Exercise, argument: int | str
) -> str:
    """Return a command line that acts on `workspace` from the current directory."""
    command = f"celery-lab {name} {exercise.number} {argument}"
    with suppress(LabError):
        if find_workspace().path == workspace.path:
            return command
    return f"{command} --dir {shlex.quote(str(workspace.path))}"


@click.command("progress")
@_directory_option
def show_progress(directory: str | None) -> None:
    """List the exercises, and your progress in each."""
    print(table(actions.build_progress_rows(find_workspace(directory))))


COMMANDS = [
    check_exercises,
    show_hint,
    show_solution,
    reset_exercise,
    show_versions,
    restore_version,
    show_progress,
]
