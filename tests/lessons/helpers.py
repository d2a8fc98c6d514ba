"""Read a lesson's cells, and assert on runs in ways that do not depend on the machine's load."""

from tools.harness import notebook_runner
from tools.harness.cpu_waits import subtract_cpu_waits


def read_cell(lesson_number, cell_id, replacements=None):
    """Return a cell's source without its `%%tasks` line, after applying `replacements`.

    A test makes the changes that a lesson suggests in the lesson's own code, so that the two
    cannot diverge.
    """
    notebook = notebook_runner.read_notebook(notebook_runner.find_lesson_file(lesson_number))
    (source,) = (cell.source for cell in notebook.cells if cell.id == cell_id)
    for old, new in (replacements or {}).items():
        assert old in source, f"Cell {cell_id} does not contain {old!r}."
        source = source.replace(old, new)
    return source.removeprefix("%%tasks\n")


def assert_duration(seconds, run, *, minimum=0, maximum):
    """Assert that `seconds` is in the range. `run`'s CPU waits do not count toward `maximum`."""
    corrected_seconds = subtract_cpu_waits(seconds, run)
    assert seconds >= minimum, f"{run!r}: {seconds:.3f} s is below {minimum} s."
    assert corrected_seconds < maximum, (
        f"{run!r}: {seconds:.3f} s ({corrected_seconds:.3f} s without CPU waits) "
        f"is not below {maximum} s."
    )


def assert_clean(run):
    """Assert that `run` is `clean`, or is `inconclusive` only because of the machine's load."""
    assert (run.findings, run.cut_off) == ([], None), f"{run!r}: {run.findings}, {run.cut_off}"
    assert run.verdict == "clean" or run.machine_overloaded, f"{run!r}: {run.reason}"
