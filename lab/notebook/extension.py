"""Connect the lab to IPython: the `%%tasks` magic, and the live timeline."""

from contextlib import AbstractContextManager
from typing import Any

from lab.notebook.magic import TasksMagic
from lab.runner.runtime import get_runtime
lazy from lab.notebook.live_timeline import draw_run
lazy from lab.runner.controller import RunController


def register_extension(shell: Any) -> None:
    """Register with `shell`, unless that has been done."""
    if shell.find_cell_magic("tasks") is None:
        TasksMagic(shell).register_magic()
        get_runtime().run_observers.append(_observe_run)


def _observe_run(controller: RunController) -> AbstractContextManager[None]:
    return draw_run(controller)  # The first run imports it, while its servers start.
