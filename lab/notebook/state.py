"""The state of the notebook that this process is the kernel of."""

import functools
import sys
from typing import Any

from lab.notebook.code_cells import CodeCell
from lab.notebook.task_cells import TaskCells
from lab.rendering import frontend
from lab.runner.runtime import get_runtime
lazy from lab.notebook.predictions import Prediction
lazy from lab.report import Report


class NotebookState:
    def __init__(self) -> None:
        self.cells = TaskCells()
        # The cells that have run, in order. While a cell runs, it is the last.
        self.history = [CodeCell("")]
        # By key, so that asking a question again replaces it.
        self.predictions: dict[str, Prediction] = {}

    def observe_shell(self, shell: Any) -> None:
        """Record the cells that the IPython `shell` has run, and those that it runs from now on."""
        self.history += map(CodeCell, shell.history_manager.input_hist_raw)
        self.history[-1] = self.history[-1]._replace(id=frontend.get_cell_id())
        shell.events.register(
            "pre_run_cell", lambda info: self.start_cell(CodeCell(info.raw_cell, info.cell_id))
        )
        shell.events.register("post_run_cell", lambda _: self.finish_cell())

    def start_cell(self, cell: CodeCell) -> None:
        self.history.append(cell)
        # Running a cell again clears its output, and so removes its questions from the page.
        self.predictions = {
            key: prediction
            for key, prediction in self.predictions.items()
            if cell.id is None or prediction._cell_id != cell.id
        }
        for prediction in self.predictions.values():
            prediction._start_cell()

    def finish_cell(self) -> None:
        for prediction in self.predictions.values():
            prediction._finish_cell()

    def answer_predictions(self, report: Report) -> None:
        for prediction in list(self.predictions.values()):
            prediction._answer_from_report(report)


@functools.cache
def get_notebook_state() -> NotebookState:
    """Return the state, which from the first call on receives the runtime's reports."""
    state, runtime = NotebookState(), get_runtime()
    runtime.default_provider = state.cells
    runtime.report_listeners.append(state.answer_predictions)
    if "IPython" in sys.modules and (shell := sys.modules["IPython"].get_ipython()):
        state.observe_shell(shell)
    return state
