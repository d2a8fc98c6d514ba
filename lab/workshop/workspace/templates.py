"""The exercise files of a workspace, generated from the catalog.

A change to any of this text is a new version of its file, which the installer puts beside the copy
of every learner who has edited theirs.
"""

from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, writes

from lab.workshop.catalog import EXERCISES, Exercise
from lab.workshop.workspace.cell_sync import format_cell
from lab.workshop.workspace.service_reference import render_service_reference

_INTRODUCTION = """\
# Exercises

Each exercise is a small program with a fault. Its docstring gives the symptom and the goal. Edit \
the cell and run it: that saves it to its file in `exercises/`, runs the file on real workers, and \
says which expectations held. Any fix that behaves rightly passes. Run each one unchanged first, \
and read its timeline.

If you prefer an editor, change the file there, then run `check(1)` here or `celery-lab check 1` \
in a terminal. If the file has changed, running its cell never overwrites it. Leave each cell's \
first line as it is: that is how the cell knows. Every version that you run is kept in `kept/`.

| Call | What it does |
|---|---|
| `hint(1)` | Shows one more hint |
| `solution(1)` | Shows the worked solution, and leaves your file alone |
| `reset(1)` | Puts the starter back |
| `versions(1)` | Lists the kept versions of your work. `versions(1, 3)` shows the third |
| `restore(1, 3)` | Puts that version back |
| `progress()` | Lists how far you are |

[exercises/services.md](exercises/services.md) describes `download`, `save` and the other \
stand-ins that the programs import.
"""
_SETUP = (
    "from lab.workshop.notebook import check, hint, progress, reset, restore, solution, versions"
)


def build_exercise_files() -> dict[str, bytes]:
    """Return the content of each file, by path relative to the workspace."""
    texts = {
        "exercises.ipynb": _render_notebook(),
        "exercises/services.md": f"# The services\n\n{render_service_reference()}\n",
    }
    for exercise in EXERCISES:
        texts |= {exercise.file: exercise.starter, **exercise.handouts}
    return {path: text.encode() for path, text in texts.items()}


def _render_notebook() -> str:
    cells = [
        new_markdown_cell(_INTRODUCTION, id="introduction"),
        new_code_cell(_SETUP, id="setup"),
    ]
    for exercise in EXERCISES:
        hint = f"# hint({exercise.number})  # Stuck? Remove the first # and run this."
        cells += [
            new_markdown_cell(_render_heading(exercise), id=f"about-{exercise.name}"),
            new_code_cell(format_cell(exercise, exercise.starter), id=exercise.name),
            new_code_cell(hint, id=f"hint-{exercise.name}"),
        ]
    cells += [
        new_markdown_cell("## How far you are", id="ending"),
        new_code_cell("progress()", id="progress"),
    ]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    metadata = {"kernelspec": kernel, "language_info": {"name": "python"}}
    return f"{writes(new_notebook(cells=cells, metadata=metadata))}\n"


def _render_heading(exercise: Exercise) -> str:
    lesson = f"[lesson {int(exercise.lesson[:2])}](lessons/{exercise.lesson}.ipynb)"
    files = ", ".join(f"[{path}]({path})" for path in [exercise.file, *exercise.handouts])
    return (
        f"## {exercise.number}. {exercise.title}\n\n"
        f"About {exercise.minutes} minutes, after {lesson}. Files: {files}."
    )
