"""The files of a new workspace: the welcome page, the lessons and the exercises."""

import re
from pathlib import Path

from nbformat import NotebookNode, v4

from lab.notebook.lesson_files import find_lesson_files
from lab.workshop.catalog import EXERCISES
from lab.workshop.workspace.templates import build_exercise_files

WELCOME_FILE = "welcome.ipynb"


def build_course_files() -> dict[str, bytes]:
    """Return the content of each file, by path relative to the workspace."""
    lessons = {f"lessons/{file.name}": _read_without_outputs(file) for file in find_lesson_files()}
    notebooks = {WELCOME_FILE: _build_welcome_notebook(lessons), **lessons}
    contents = {path: f"{v4.writes(notebook)}\n".encode() for path, notebook in notebooks.items()}
    return contents | build_exercise_files()


def _read_without_outputs(file: Path) -> NotebookNode:
    notebook: NotebookNode = v4.reads(file.read_text(encoding="utf-8"))
    notebook.metadata.pop("celery-timeout-lab", None)  # It describes the stored outputs.
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.update(outputs=[], execution_count=None)
    return notebook


def _build_welcome_notebook(lessons: dict[str, NotebookNode]) -> NotebookNode:
    notebook = _read_without_outputs(Path(__file__).with_name(WELCOME_FILE))
    items_by_cell_id = {
        "lessons": [_format_lesson_link(path, lesson) for path, lesson in lessons.items()],
        "exercises": [f"{exercise.title} ({exercise.minutes} min)" for exercise in EXERCISES],
    }
    cells = {cell.id: cell for cell in notebook.cells}
    for cell_id, items in items_by_cell_id.items():
        cells[cell_id].source += "\n" + "".join(f"\n1. {item}" for item in items)
    return notebook


def _format_lesson_link(path: str, lesson: NotebookNode) -> str:
    introduction = lesson.cells[0].source
    title = introduction.partition("\n")[0].removeprefix("# ")
    minutes = re.search(r"(\d+) minutes\.", introduction)
    return f"[{title}]({path})" + (f" ({minutes[1]} min)" if minutes else "")
