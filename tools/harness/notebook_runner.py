"""Run a notebook in a fresh kernel, and collect what each cell measured."""

import asyncio
import hashlib
import json
import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import nbformat
from nbclient import NotebookClient
from nbformat import NotebookNode

from lab.rendering.timeline import METADATA_KEY
from lab.report import Outcome, Report
from tools.harness import ROOT

NOTEBOOK_DIRECTORY = ROOT / "notebooks"
_RECORDER_FILE = Path(__file__).with_name("kernel_recorder.py")
_CELL_TIMEOUT_SECONDS = 120


@dataclass
class CellResult:
    # The runs that the cell made.
    report: Report
    # The kernel's JSON-serializable variables after the cell.
    variables: dict[str, Any]
    outputs: list[NotebookNode]
    duration_seconds: float
    # The part of `duration_seconds` for which the kernel's main thread waited for a CPU.
    cpu_wait_seconds: float

    @property
    def text(self) -> str:
        """What the cell printed and displayed, as plain text."""
        parts = (
            output.get("text") or output.get("data", {}).get("text/plain")
            for output in self.outputs
        )
        return "\n".join(filter(None, parts))

    @property
    def answers(self) -> list[str | None]:
        """The options that this cell's run selected for the pending predictions."""
        return get_answers(self.outputs)


def get_answers(outputs: list[NotebookNode]) -> list[str | None]:
    """Return the option that each answer in `outputs` selected, or None if it selected none."""
    entries = (output.get("metadata", {}).get(METADATA_KEY, {}) for output in outputs)
    return [entry["answer"] for entry in entries if "answer" in entry]


def list_lesson_files() -> list[Path]:
    return sorted(NOTEBOOK_DIRECTORY.glob("[0-9][0-9]-*.ipynb"))


def find_lesson_file(number: int) -> Path:
    (file,) = NOTEBOOK_DIRECTORY.glob(f"{number:02}-*.ipynb")
    return file


def read_notebook(file: Path) -> NotebookNode:
    return cast(NotebookNode, nbformat.read(file, as_version=4))


def get_code_cells(notebook: NotebookNode) -> list[NotebookNode]:
    return [cell for cell in notebook.cells if cell.cell_type == "code" and cell.source.strip()]


def compute_code_hash(notebook: NotebookNode) -> str:
    sources = json.dumps([cell.source for cell in get_code_cells(notebook)])
    return hashlib.sha256(sources.encode()).hexdigest()[:16]


def execute_notebook(
    notebook: NotebookNode,
    make_cell_context: Callable[[str], AbstractContextManager[object]] = nullcontext,
) -> dict[str, CellResult]:
    """Fill in the outputs of `notebook`, and return the results of its code cells by id.

    Each cell runs inside `make_cell_context(cell_id)`. Any thread may call this.
    """
    with tempfile.TemporaryDirectory() as directory, ExitStack() as cell_stack:
        log_file = Path(directory, ".cells")
        startup_code = (
            f"__import__('runpy').run_path({str(_RECORDER_FILE)!r})"
            f"['install_recorder']({str(log_file)!r})"
        )
        client = NotebookClient(
            notebook,
            timeout=_CELL_TIMEOUT_SECONDS,
            record_timing=False,
            store_widget_state=False,
            coalesce_streams=True,
            extra_arguments=[f"--IPKernelApp.exec_lines={startup_code}"],
            resources={"metadata": {"path": directory}},
            on_cell_execute=lambda cell, **_: cell_stack.enter_context(make_cell_context(cell.id)),
            on_cell_executed=lambda **_: cell_stack.close(),
        )
        # Unix sockets: kernels that start concurrently can otherwise select the same TCP port.
        manager = client.create_kernel_manager()
        manager.transport, manager.ip = "ipc", str(Path(directory, ".kernel"))
        asyncio.run(client.async_execute())
        entries = [json.loads(line) for line in log_file.read_text().splitlines()]
    cells = get_code_cells(notebook)
    return {
        cell.id: CellResult(
            report=Report(map(Outcome, entry["records"])),
            variables=entry["variables"],
            outputs=cell.outputs,
            duration_seconds=entry["duration_seconds"],
            cpu_wait_seconds=entry["cpu_wait_seconds"],
        )
        for cell, entry in zip(cells, entries[-len(cells) :], strict=True)
    }


def store_outputs(notebook: NotebookNode, file: Path) -> None:
    """Write `notebook` to `file`, with the hash of the code that produced its outputs."""
    notebook.metadata[METADATA_KEY] = {"outputs_of": compute_code_hash(notebook)}
    nbformat.write(notebook, file)
