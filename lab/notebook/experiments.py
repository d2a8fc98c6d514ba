"""Find the experiment that a lesson's question is about: the code cell after the question's.

The installed lessons are the reference, because a learner's copy may have been edited.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lab.notebook.code_cells import CodeCell, find_definitions, read_code_cells
from lab.notebook.lesson_files import find_lesson_files

_QUESTION_CALL = "lab.predict("


class Experiment(NamedTuple):
    # The lesson's number and the question cell's id. An explanation has the class `lab-for-GROUP`.
    group: str
    question_count: int
    question_cell_id: str | None
    question_fingerprint: str
    cell_id: str | None
    fingerprint: str
    # For each name that the cell uses, directly or not: the fingerprint of the defining cell.
    dependencies: dict[str, str]

    def find_changed_names(self, history: Sequence[CodeCell]) -> list[str]:
        """Return the dependencies whose last definition in `history` is not the lesson's."""
        fingerprints = {name: cell.fingerprint for name, cell in find_definitions(history).items()}
        return [
            name
            for name, fingerprint in self.dependencies.items()
            if fingerprints.get(name) != fingerprint
        ]

    def matches_history(self, history: Sequence[CodeCell]) -> bool:
        """Return whether the last cell of `history` is this experiment, as the lesson wrote it."""
        *earlier_cells, cell = history
        is_same_code = cell.analysis.fingerprint == self.fingerprint
        return is_same_code and not self.find_changed_names(earlier_cells)


def find_experiments(question_cell: CodeCell) -> list[Experiment]:
    """Return the lessons' experiments for `question_cell`. A user's own question has none."""
    fingerprint = question_cell.analysis.fingerprint
    experiments: list[Experiment] = []
    for file_name, cells in _read_lessons().items():
        # Parsing every cell of every lesson would delay the first question.
        question_cells = (cell for cell in cells if _QUESTION_CALL in cell.source)
        if any(cell.analysis.fingerprint == fingerprint for cell in question_cells):
            experiments += list_experiments(file_name, cells)
    return [
        experiment
        for experiment in experiments
        if experiment.question_fingerprint == fingerprint
        and question_cell.id in (None, experiment.question_cell_id)
    ]


def list_experiments(file_name: str, cells: Sequence[CodeCell]) -> Iterator[Experiment]:
    """Yield the experiments of the lesson `file_name`, whose code cells are `cells`."""
    for index, question_cell in enumerate(cells[:-1]):
        if question_count := question_cell.source.count(_QUESTION_CALL):
            cell = cells[index + 1]
            yield Experiment(
                group=format_group_name(file_name, question_cell.id),
                question_count=question_count,
                question_cell_id=question_cell.id,
                question_fingerprint=question_cell.analysis.fingerprint,
                cell_id=cell.id,
                fingerprint=cell.analysis.fingerprint,
                dependencies=_find_dependencies(cell, cells[: index + 1]),
            )


def format_group_name(file_name: str, question_cell_id: str | None) -> str:
    return f"{file_name[:2]}-{question_cell_id}"


def _find_dependencies(cell: CodeCell, earlier_cells: Sequence[CodeCell]) -> dict[str, str]:
    definitions = find_definitions(earlier_cells)
    dependencies: dict[str, str] = {}
    names = sorted(cell.analysis.free_names)
    for name in names:  # The list grows during the loop.
        if name in definitions and name not in dependencies:
            dependencies[name] = definitions[name].fingerprint
            names.extend(sorted(definitions[name].free_names))
    return dependencies


@functools.cache
def _read_lessons() -> dict[str, list[CodeCell]]:
    return {file.name: read_code_cells(file) for file in find_lesson_files()}
