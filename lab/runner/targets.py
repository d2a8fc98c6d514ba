"""Work out what a worker must import for a target, without importing it here."""

import inspect
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

from celery_timeout_agent.protocol import ModuleProgram, Program
from lab import cases
from lab.errors import LabError, make_unknown_name_error
from lab.model import WorkerRecord

NO_TASKS_MESSAGE = "There are no tasks yet. Define one in a cell that starts with %%tasks."


class Target(NamedTuple):
    label: str
    program: Program
    task_name: str | None
    # Whether this is a user's project, which has real side effects and its own environment.
    is_user_project: bool = False


class TargetProvider(Protocol):
    """A source of tasks that exist only in memory, such as a notebook's cells."""

    def build_target(self, task_names: Sequence[str]) -> Target:
        """Return a target that loads `task_names`, or all tasks if it is empty."""
        ...


class TaskReference:
    """Refers to the latest task of this name in a `TargetProvider`."""

    def __init__(self, name: str, provider: TargetProvider) -> None:
        # No attribute is public, because a subclass forwards those to a Celery task.
        self.__name__, self._provider = name, provider


def resolve_target(target: Any, app: str | None = None) -> Target:
    """Accept a case name, `file.py:task`, `module:task`, a cell's task, or an imported task."""
    if isinstance(target, TaskReference):
        return resolve_references([target])
    if not isinstance(target, str | os.PathLike):
        return _resolve_imported_task(target, app)
    text = os.fspath(target)
    if text in cases.list_names():
        case = cases.find_case(text)
        return Target(text, _build_program("file", str(case.file), case.task, None), case.task)
    location, colon, task_name = text.rpartition(":")
    if not colon or os.sep in task_name or os.path.isfile(text):
        location, task_name = text, ""
    if location.endswith(".py") or os.sep in location:
        program = _build_program("file", _resolve_file(location), task_name, app)
    elif colon and re.fullmatch(r"[^\W\d]\w*(\.\w+)*", location):
        program = _build_program("module", location, task_name, app)
    else:
        error = make_unknown_name_error("case", text, cases.list_names())
        raise LabError(
            f"{error} For a task of your own, write tasks.py:task or package.module:task."
        )
    return Target(text, program, task_name or None, is_user_project=True)


def resolve_references(references: Sequence[TaskReference]) -> Target:
    return references[0]._provider.build_target([reference.__name__ for reference in references])


def find_registered_name(name: str, worker: WorkerRecord) -> str:
    """Return the name under which `worker` registered the task that the user calls `name`."""
    if name not in worker.tasks and name not in worker.aliases:
        raise make_unknown_name_error("task", name, worker.aliases)
    return worker.aliases.get(name, name)


def _build_program(
    kind: Literal["file", "module"], location: str, task_name: str, app: str | None
) -> ModuleProgram:
    return {"kind": kind, "location": location, "task": task_name, "app": app}


def _resolve_file(location: str) -> str:
    file = Path(location).expanduser()
    if not file.is_file():
        raise make_unknown_name_error("file", file, map(str, file.parent.glob("*.py")))
    return os.path.abspath(file)


def _resolve_imported_task(task: Any, app: str | None) -> Target:
    function = getattr(task, "run", None)
    file = inspect.getsourcefile(inspect.unwrap(function)) if inspect.isroutine(function) else None
    if not file or not os.path.isfile(file):
        raise LabError(
            f"Cannot run {task!r}: a worker must be able to import it. Give a case's name, "
            "'tasks.py:task', or a task from a cell that starts with %%tasks."
        )
    program = _build_program("file", os.path.abspath(file), task.__name__, app)
    return Target(f"{Path(file).name}:{task.__name__}", program, task.name, is_user_project=True)
