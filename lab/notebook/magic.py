"""The `%%tasks` cell magic."""

import functools
import importlib
import re
from typing import Any

from lab.errors import LabError
from lab.runner.runtime import get_runtime
lazy from lab.notebook.state import get_notebook_state
lazy from lab.notebook.task_cells import TaskCells
lazy from lab.rendering import frontend

# Also matches a misspelling, such as `%%task` or `%tasks`.
_MAGIC_LINE = re.compile(r"(?im)^[ \t]*%+ *task")


def define_tasks(shell: Any, line: str, body: str) -> None:
    """Define Celery tasks for the lab's workers. Run the cell again to change them.

    The cell is ordinary Celery code, and runs only in a worker. It is given `app`, `burn`,
    `effect`, `page_url` and `scratch`, and can use names from other `%%tasks` cells.

    If the cell fails, its tasks and those that use its names are errors until you correct it.
    """
    cells = get_notebook_state().cells
    source = f"\n{body}"  # The magic's own line comes first, so that line numbers are the cell's.
    execution_count = shell.execution_count - 1  # IPython has already counted the running cell.
    try:
        if line.strip():
            raise LabError("%%tasks takes no arguments. Pass options to lab.run().")
        tasks = cells.add_cell(source, execution_count, frontend.get_cell_id())
    except LabError as error:
        _add_failed_cell(shell, cells, source, str(error))
        raise
    shell.user_ns.update({task.__name__: task for task in tasks})
    # Start the servers and import the client now, so that the first run does not wait for them.
    get_runtime().warm_up()
    for module in "lab.api", "lab.runner.celery_client", "lab.notebook.live_timeline":
        importlib.import_module(module)


def _add_failed_cell(shell: Any, cells: TaskCells, source: str, cause: str) -> None:
    tasks = cells.add_failed_cell(source, shell.execution_count - 1, frontend.get_cell_id(), cause)
    for task in tasks:  # So that the error is this cell's, and not a NameError.
        shell.user_ns.setdefault(task.__name__, task)


class TasksMagic:
    """Also detects the cells that were meant for the magic, and did not reach it."""

    def __init__(self, shell: Any) -> None:
        self._shell, self._was_called = shell, False

    def register_magic(self) -> None:
        @functools.wraps(define_tasks)
        def call_magic(line: str, body: str) -> None:
            self._was_called = True
            define_tasks(self._shell, line, body)

        self._shell.register_magic_function(call_magic, "cell", "tasks")
        self._shell.events.register("pre_run_cell", self._start_cell)
        self._shell.events.register("post_run_cell", self._finish_cell)

    def _start_cell(self, _: Any) -> None:
        self._was_called = False
        for cell_id in frontend.get_request().get("metadata", {}).get("deletedCells", ()):
            get_notebook_state().cells.remove_failed_cell(cell_id)

    def _finish_cell(self, result: Any) -> None:
        if self._was_called or result is None:
            return
        cells, source = get_notebook_state().cells, result.info.raw_cell
        error = result.error_before_exec or result.error_in_exec
        if error and _MAGIC_LINE.search(source):
            _add_failed_cell(self._shell, cells, source, f"{type(error).__name__}: {error}")
        elif cells.is_edit_of_tasks_cell(source, frontend.get_cell_id(), has_failed=bool(error)):
            _add_failed_cell(self._shell, cells, source, "Its first line is not %%tasks.")
