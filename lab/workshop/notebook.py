"""The exercises in a notebook. Importing this registers the `%%exercise` magic."""

import re

from IPython.core.getipython import get_ipython
from IPython.display import display

from lab.errors import LabError
from lab.notebook.display import RichOutput, table
from lab.workshop.catalog import Exercise, find_exercise, split_docstring
from lab.workshop.checking import checker, feedback
from lab.workshop.workspace import actions, history
from lab.workshop.workspace.cell_sync import SyncResult, format_cell, save_cell
from lab.workshop.workspace.directory import find_workspace

__all__ = ["check", "hint", "progress", "reset", "restore", "solution", "versions"]


def check(exercise: int | str) -> None:
    """Run an exercise's file on real workers, and show the verdict and the timeline."""
    result = checker.check_exercise(find_workspace(), find_exercise(exercise))
    text, html = feedback.format_result(result), feedback.render_result_html(result)
    display(RichOutput(text, "text/html", html))
    if result.outcome:
        display(result.outcome.timeline())


def hint(exercise: int | str, count: int | None = None) -> None:
    """Show one more hint, after those that you have seen, or the first `count` hints."""
    definition = find_exercise(exercise)
    format_call = f"hint({definition.number}, {{}})".format
    _display_paragraphs(*actions.reveal_hints(find_workspace(), definition, count, format_call))


def solution(exercise: int | str) -> None:
    """Show the worked solution. Your file is not changed."""
    program = actions.reveal_solution(find_workspace(), find_exercise(exercise))
    explanation, code = split_docstring(program)
    display(RichOutput(program, "text/markdown", f"{explanation}\n\n{_format_code_block(code)}"))


def reset(exercise: int | str) -> None:
    """Restore the starter, and keep a copy of your work in kept/."""
    definition = find_exercise(exercise)
    _restore_program(definition, definition.starter.encode(), "the starter")


def versions(exercise: int | str, number: int | None = None) -> None:
    """List the kept versions of your work on an exercise, or show the version `number`."""
    workspace, definition = find_workspace(), find_exercise(exercise)
    if number is not None:
        code = history.decode_program(history.find_version(workspace, definition, number).content)
        display(RichOutput(code, "text/markdown", _format_code_block(code)))
    elif rows := history.build_version_rows(workspace, definition):
        display(table(rows))
        _display_paragraphs(
            f"To get one back, run `{_format_restore_call(definition, 'VERSION')}`."
        )
    else:
        _display_paragraphs(history.describe_empty_history(definition))


def restore(exercise: int | str, number: int) -> None:
    """Put the version `number` back in the exercise's file, and keep the one that it replaces."""
    definition = find_exercise(exercise)
    version = history.find_version(find_workspace(), definition, number)
    _restore_program(definition, version.content, f"version {version.number}")


def progress() -> None:
    """List the exercises, and your progress in each."""
    display(table(actions.build_progress_rows(find_workspace())))


def _run_exercise_cell(line: str, program: str) -> None:
    """Save this cell to the exercise's file and check it. Newer work in the file is kept."""
    name, _, base_version = line.strip().partition(" ")
    if not name:
        raise LabError("Name the exercise on the first line, as in `%%exercise 1`.")
    workspace, exercise = find_workspace(), find_exercise(name)
    sync_result, replacement = save_cell(workspace, exercise, base_version.strip(), program)
    if replacement:
        notice = "This cell has an earlier version than the file had. " * replacement.is_rollback
        _display_paragraphs(notice + _describe_replacement(exercise, replacement))
    if sync_result is SyncResult.CONFLICT:
        _set_next_cell(format_cell(exercise, workspace.read_program(exercise)), replace=False)
        _display_paragraphs(
            f"Nothing was saved or checked: `{exercise.file}` was changed outside this cell, and "
            "the cell was changed too. The file's version is in a new cell below. Carry over what "
            "you want to keep, run that cell, and delete this one."
        )
        return
    if sync_result is SyncResult.FILE_IS_NEWER:
        _set_next_cell(format_cell(exercise, workspace.read_program(exercise)), replace=True)
        _display_paragraphs(
            f"`{exercise.file}` was changed outside this cell, so the cell now shows the file."
        )
    check(name)


def _restore_program(exercise: Exercise, content: bytes, label: str) -> None:
    replacement = history.restore_program(find_workspace(), exercise, content)
    _display_paragraphs(
        f"`{exercise.file}` is {label} again. A fresh cell for it is below.",
        *([_describe_replacement(exercise, replacement)] if replacement else []),
    )
    _set_next_cell(format_cell(exercise, history.decode_program(content)), replace=False)


def _describe_replacement(exercise: Exercise, replacement: history.Replacement) -> str:
    call = _format_restore_call(exercise, replacement.version.number)
    return history.describe_replacement(replacement, call)


def _format_restore_call(exercise: Exercise, number: int | str) -> str:
    """Return a line that works in this notebook, whichever names it has imported."""
    shell, call = get_ipython(), f"restore({exercise.number}, {number})"
    is_imported = shell is not None and shell.user_ns.get("restore") is restore
    return call if is_imported else f"from {__name__} import restore; {call}"


def _format_code_block(code: str) -> str:
    fence = "``" + max(re.findall("`+", code), default="`") + "`"
    return f"{fence}python\n{code.rstrip()}\n{fence}"


def _display_paragraphs(*paragraphs: str) -> None:
    display(RichOutput("\n".join(paragraphs), "text/html", feedback.render_paragraphs(*paragraphs)))


def _set_next_cell(source: str, *, replace: bool) -> None:
    if shell := get_ipython():
        shell.set_next_input(source, replace=replace)


if _shell := get_ipython():
    _shell.register_magic_function(_run_exercise_cell, "cell", "exercise")
