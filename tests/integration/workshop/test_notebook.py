import re

import nbformat
import pytest
from nbclient import NotebookClient

from lab.workshop.catalog import find_exercise
from lab.workshop.workspace.cell_sync import format_cell


@pytest.mark.slow
def test_exercise_workflow_in_a_kernel(workspace):
    exercise = find_exercise("account_export")
    notebook = nbformat.read(workspace.path / "exercises.ipynb", as_version=4)
    sources = {cell.id: cell.source for cell in notebook.cells}
    starter_cell = sources[exercise.name]
    first_line = starter_cell.partition("\n")[0]
    steps = {
        "setup": sources["setup"],
        "starter": starter_cell,
        "hint": sources[f"hint-{exercise.name}"].removeprefix("# "),
        "fixed": f"{first_line}\n{exercise.solution}",
        "edit file": f"with open({exercise.file!r}, 'a') as file: file.write('# from the editor')",
        "stale cell": f"{first_line}\n{exercise.solution}",
        "conflict": f"{first_line}\nconflict = 1",
        "solution": "solution(2)",
        "progress": sources["progress"],
        "reset": "reset(2)",
    }
    notebook.cells = [nbformat.v4.new_code_cell(source) for source in steps.values()]
    next_inputs = []

    def record_next_inputs(execute_reply, **_):
        payloads = execute_reply["content"]["payload"]
        next_inputs.extend((payload["text"], payload["replace"]) for payload in payloads)

    NotebookClient(notebook, timeout=90, on_cell_executed=record_next_inputs).execute()
    outputs = {step: str(cell.outputs) for step, cell in zip(steps, notebook.cells, strict=True)}
    assert "FAILED  The lock is released after a timeout" in outputs["starter"]
    assert "image/svg+xml" in outputs["starter"]
    assert "Hint 1 of 3" in outputs["hint"]
    assert "ok      The lock is released after a timeout" in outputs["fixed"]
    assert "FAILED" not in outputs["fixed"]
    assert "the cell now shows the file" in outputs["stale cell"]
    assert "Nothing was saved" in outputs["conflict"]
    assert "finally:" in outputs["solution"]
    assert "1 of 3 hints, solution" in outputs["progress"]
    edited_program = f"{exercise.solution}# from the editor"
    assert (workspace.path / "kept/02_account_export_3.py").read_text() == edited_program
    file_cell = format_cell(exercise, edited_program)
    assert next_inputs == [(file_cell, True), (file_cell, False), (starter_cell, False)]


def run_in_new_kernel(*sources):
    """Return the text that each of `sources` displays."""
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    NotebookClient(notebook, timeout=90, shutdown_kernel="immediate").execute()
    return [
        "\n".join(output.get("data", {}).get("text/plain", "") for output in cell.outputs)
        for cell in notebook.cells
    ]


@pytest.mark.slow
def test_version_that_the_notebook_never_saved_survives_a_restart(workspace):
    """The notebook was saved with attempt A, and the kernel was killed after it ran B."""
    exercise = find_exercise("account_export")
    first_line = format_cell(exercise, exercise.starter).partition("\n")[0]
    cell_a, cell_b = f"{first_line}\nattempt = 'A'", f"{first_line}\n{exercise.solution}"
    # The first cell of notebooks from 0.2.0 and before, which does not import `restore`.
    setup = "from lab.workshop.notebook import check, hint, progress, reset, solution"
    *_, output_b = run_in_new_kernel(setup, cell_a, cell_b)
    assert "ok      The lock is released after a timeout" in output_b

    call = "from lab.workshop.notebook import restore; restore(2, 3)"
    list_call = "from lab.workshop.notebook import versions; versions(2); versions(2, 2)"
    _, output_a, listing, restored = run_in_new_kernel(setup, cell_a, list_call, call)
    assert "This cell has an earlier version than the file had." in output_a
    assert f"is in `kept/02_account_export_3.py`. To get it back, run `{call}`" in output_a
    assert re.search(r"(?m)^2 .*failed, in the file now +\+ attempt = 'A'", listing)
    assert listing.endswith("\nattempt = 'A'")
    assert "`restore(2, 2)`" in restored
    assert workspace.read_program(exercise) == exercise.solution
