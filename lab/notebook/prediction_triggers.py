"""Decide whether the running cell is the experiment that a question is about."""

import os
from collections.abc import Sequence
from pathlib import Path

import msgspec

from lab.notebook.code_cells import NOTEBOOK_PATH_VARIABLE, CodeCell, read_code_cells
from lab.notebook.experiments import Experiment


def describe_mismatch(experiments: Sequence[Experiment], history: Sequence[CodeCell]) -> str:
    """Return why the last cell of `history` matches none of a question's `experiments`."""
    *earlier_cells, cell = history
    for experiment in experiments:
        if experiment.fingerprint == cell.analysis.fingerprint:
            names = ", ".join(experiment.find_changed_names(earlier_cells))
            return (
                f"the question is about the lesson's own definition of {names}. "
                "Undo any edits, then run the cells above this one again."
            )
    return "the question is about the lesson's own experiment, and this cell's code is different."


def is_out_of_order(history: Sequence[CodeCell]) -> bool:
    """Return whether the last cell of `history` cannot be the experiment of the first, a question.

    That is so if, in the saved notebook, it is above the question, or below an experiment that
    follows the question and has not run since.
    """
    try:
        cells = read_code_cells(Path(os.environ[NOTEBOOK_PATH_VARIABLE]))
        indexes: dict[str | None, int] = {
            cell.id: index for index, cell in enumerate(cells) if cell.id
        }
        question_index, run_index = indexes[history[0].id], indexes[history[-1].id]
    except KeyError, OSError, msgspec.DecodeError:
        return False  # One of the two cells has not been saved.
    executed_ids = {cell.id for cell in history}
    return run_index < question_index or any(
        cell.id not in executed_ids and ("lab.run(" in cell.source or "lab.workers(" in cell.source)
        for cell in cells[question_index:run_index]
    )
