"""The `%%tasks` cells of a notebook. They run only in a worker.

A cell's own definitions take precedence. A name that it uses and does not define comes from the
latest cell that does define it.
"""

import re
from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import Any

from celery_timeout_agent.protocol import Cell
from lab.errors import LabError, make_unknown_name_error
from lab.notebook.cell_parser import ParsedCell, parse_cell, scan_failed_cell
from lab.runner.runtime import get_runtime
from lab.runner.targets import NO_TASKS_MESSAGE, Target, TaskReference

# Without cell ids, two cells that are at least this similar are versions of one cell.
_MIN_SIMILARITY = 0.75


class TaskProxy(TaskReference):
    """Represents a cell's task in the kernel. Inside `lab.workers` it acts as a Celery task."""

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("_"):
            raise AttributeError(attribute)
        task_lookups = get_runtime().task_lookups
        if not task_lookups:
            raise LabError(
                "No workers are running. Use lab.run(task), or send the task inside "
                "`with lab.workers(...):`."
            )
        return getattr(task_lookups[-1](self.__name__), attribute)

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        raise LabError(f"{self.__name__} runs only on a worker. Try lab.run({self.__name__}).")

    def __repr__(self) -> str:
        return f"<task {self.__name__}>"


class TaskCells:
    """A cell replaces its earlier version, which a front end identifies by `cell_id`.

    Without ids, a cell that parses cannot be told from a new one, and only redefines names. A
    failed cell is matched with its earlier and later versions by its text.
    """

    def __init__(self) -> None:
        self._cells_by_id: dict[object, ParsedCell] = {}
        self._uses_by_count: Counter[int] = Counter()
        # By task name: the cell whose edit removed that task.
        self._removed_tasks: dict[str, ParsedCell] = {}

    def add_cell(
        self, source: str, execution_count: int, cell_id: str | None = None
    ) -> list[TaskProxy]:
        """Add a cell and return its tasks. If it raises, the caller must call `add_failed_cell`."""
        cell = parse_cell(self._get_file_name(execution_count), source)
        self._uses_by_count[execution_count] += 1
        definitions = self._find_definitions()
        key = cell_id or self._find_failed_version(cell) or object()
        if earlier := self._cells_by_id.pop(key, None):
            for name in earlier.task_names:
                # What a failed cell without an id appeared to define may belong to another cell.
                if definitions.get(name) is earlier and cell_id:
                    self._removed_tasks[name] = cell
        for name in cell.defined_names:
            self._removed_tasks.pop(name, None)
        self._cells_by_id[key] = cell
        # A cell that only a failed cell supersedes is kept, because the correction may not.
        current_cells = {
            *self._find_definitions().values(),
            *self._find_definitions(False).values(),
        }
        self._cells_by_id = {
            key: item for key, item in self._cells_by_id.items() if item in current_cells
        }
        return [TaskProxy(name, self) for name in cell.task_names]

    def add_failed_cell(
        self, source: str, execution_count: int, cell_id: str | None, cause: str
    ) -> list[TaskProxy]:
        """Make the cell's names, and those of its earlier version, errors that cite `cause`."""
        cell = scan_failed_cell(self._get_file_name(execution_count), source, cause)
        self._uses_by_count[execution_count] += 1
        key = cell_id or self._find_failed_version(cell) or object()
        earlier = self._cells_by_id.pop(key, None)
        if earlier is None and not cell_id:
            earlier = self._find_similar_cell(source)
        if earlier:
            cell.defined_names |= earlier.defined_names
            cell.task_names = list(dict.fromkeys([*cell.task_names, *earlier.task_names]))
        self._cells_by_id[key] = cell
        return [TaskProxy(name, self) for name in cell.task_names]

    def remove_failed_cell(self, cell_id: str) -> None:
        """Forget a failed cell that was deleted. Its tasks' earlier versions do not return."""
        cell = self._cells_by_id.get(cell_id)
        if cell and cell.failure:
            definitions = self._find_definitions()
            names = (name for name in cell.task_names if definitions.get(name) is cell)
            self._removed_tasks.update(dict.fromkeys(names, cell))
            del self._cells_by_id[cell_id]

    def is_edit_of_tasks_cell(self, source: str, cell_id: str | None, *, has_failed: bool) -> bool:
        """Return whether `source`, which ran as plain Python, is a tasks cell without its magic."""
        cell = scan_failed_cell("", source, "")
        if earlier := self._cells_by_id.get(cell_id):
            return bool(cell.defined_names & earlier.defined_names)
        return has_failed and bool(self._find_definitions().keys() & cell.task_names)

    def build_target(self, task_names: Sequence[str]) -> Target:
        """Return a target that loads `task_names`, or all tasks if it is empty."""
        definitions = self._find_definitions()
        known_names = [
            name
            for cell in self._cells_by_id.values()
            for name in cell.task_names
            if definitions.get(name) is cell
        ]
        ordered_cells: list[Cell] = []
        visited: set[ParsedCell] = set()

        def add_with_dependencies(name: str, task_name: str) -> None:
            subject = "it" if name == task_name else f"it uses {name}, which"
            if removed_by := self._removed_tasks.get(name):
                raise _make_removed_task_error(task_name, subject, removed_by)
            cell = definitions.get(name)
            if cell and cell.failure:
                raise LabError(
                    f"Cannot run {task_name}: {subject} is defined in {cell.file}, and that cell "
                    f"failed. Correct the cell and run it again.\n{cell.failure}"
                )
            if cell and cell not in visited:
                visited.add(cell)
                for free_name in sorted(cell.free_names):
                    add_with_dependencies(free_name, task_name)
                ordered_cells.append(_serialize_cell(cell, definitions))

        for name in task_names or known_names:
            add_with_dependencies(name, name)
            if known_names and name not in known_names:
                raise make_unknown_name_error("task", name, known_names)
        if not known_names:
            raise LabError(NO_TASKS_MESSAGE)
        label = ", ".join(task_names) or "notebook"
        task_name = task_names[0] if task_names else None
        return Target(label, {"kind": "cells", "cells": ordered_cells}, task_name)

    def _get_file_name(self, execution_count: int) -> str:
        # The count repeats when cells run without history, and file names must be unique.
        use_count = self._uses_by_count[execution_count]
        return f"<cell {execution_count}{f'.{use_count}' if use_count else ''}>"

    def _find_definitions(self, include_failed: bool = True) -> dict[str, ParsedCell]:
        """Return the latest cell that defines each name."""
        return {
            name: cell
            for cell in self._cells_by_id.values()
            if include_failed or not cell.failure
            for name in cell.defined_names
            if cell.failure or name not in self._removed_tasks
        }

    def _find_failed_version(self, cell: ParsedCell) -> object | None:
        """Return the key of the latest failed cell that has a task of `cell`, or similar text."""
        for key, other in reversed(self._cells_by_id.items()):
            if other.failure and (
                cell.defined_names.intersection(other.task_names)
                or _compute_similarity(cell.source, other.source) >= _MIN_SIMILARITY
            ):
                return key
        return None

    def _find_similar_cell(self, source: str) -> ParsedCell | None:
        ratios = {
            cell: _compute_similarity(source, cell.source)
            for cell in reversed(self._cells_by_id.values())
        }
        cell = max(ratios, key=ratios.__getitem__, default=None)
        return cell if cell and ratios[cell] >= _MIN_SIMILARITY else None


def _compute_similarity(source: str, other: str) -> float:
    """Return a ratio from 0 to 1 of the words that two cells have in common."""
    return SequenceMatcher(None, re.findall(r"\w+", source), re.findall(r"\w+", other)).ratio()


def _make_removed_task_error(task_name: str, subject: str, cell: ParsedCell) -> LabError:
    if cell.failure:
        cause = f"was defined in {cell.file}, which failed and was deleted."
    else:
        tasks = ", ".join(cell.task_names) or "no task"
        cause = f"was removed from its cell, which as {cell.file} defines {tasks}."
    return LabError(f"Cannot run {task_name}: {subject} {cause} Run a cell that defines it.")


def _serialize_cell(cell: ParsedCell, definitions: dict[str, ParsedCell]) -> Cell:
    return {
        "file": cell.file,
        "source": cell.source,
        "imports": {name: definitions[name].file for name in cell.free_names & definitions.keys()},
        "superseded": [name for name in cell.defined_names if definitions.get(name) is not cell],
    }
