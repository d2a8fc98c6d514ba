"""Runs in a notebook's kernel before its first cell, and logs what each cell produced."""

import json
import os
import time
from contextlib import suppress
from typing import Any

from IPython.core.interactiveshell import InteractiveShell

from celery_timeout_agent.probe.linux import read_scheduler_times
from lab.model import RunRecord
from lab.report import Report
from lab.runner.runtime import get_runtime


class CellRecorder:
    """Appends one line of JSON to `log_file` after each cell."""

    def __init__(self, shell: InteractiveShell, log_file: str) -> None:
        self._shell, self._log_file = shell, log_file
        self.start_cell()

    def start_cell(self, *_: object) -> None:
        self._records: list[RunRecord] = []
        self._started_at = time.monotonic()
        self._initial_cpu_wait = read_scheduler_times(os.getpid()).waiting

    def add_report(self, report: Report) -> None:
        self._records += [outcome.record for outcome in report]

    def finish_cell(self, *_: object) -> None:
        entry = {
            "duration_seconds": time.monotonic() - self._started_at,
            "cpu_wait_seconds": read_scheduler_times(os.getpid()).waiting - self._initial_cpu_wait,
            "records": self._records,
            "variables": self._get_serializable_variables(),
        }
        with open(self._log_file, "a") as file:
            print(json.dumps(entry), file=file)

    def _get_serializable_variables(self) -> dict[str, Any]:
        variables = {}
        for name, value in self._shell.user_ns.items():
            if not name.startswith("_") and name not in self._shell.user_ns_hidden:
                with suppress(TypeError, ValueError):
                    variables[name] = json.loads(json.dumps(value))
        return variables


def install_recorder(log_file: str) -> None:
    shell = InteractiveShell.instance()
    recorder = CellRecorder(shell, log_file)
    get_runtime().report_listeners.append(recorder.add_report)
    shell.events.register("pre_run_cell", recorder.start_cell)
    shell.events.register("post_run_cell", recorder.finish_cell)
