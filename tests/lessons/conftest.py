"""`test_NN_*.py` asserts what `notebooks/NN-*.ipynb` claims, on a fresh run of it.

The notebook runs in its own kernel while the module's other tests run the changes that it
suggests. Several lessons run at once, so CPU-bound work first reserves cores: a cell through the
module's `CORES_BY_CELL`, and a test through the `cores` marker. Work that uses several cores
reserves `ALL_CORES`. Work that must finish in the 0.1 s before prefork's SIGKILL is `EXCLUSIVE`.
"""

from concurrent.futures import ThreadPoolExecutor
from itertools import groupby

import pytest

from tests.lessons.core_pool import CorePool
lazy from tools.harness import notebook_runner


def pytest_configure(config):
    config.addinivalue_line("markers", "cores(count): reserve CPU cores for a lesson's test")


def pytest_collection_modifyitems(items):
    """In each module, move the tests that wait for the notebook to the end."""
    items[:] = [
        item
        for _, module_items in groupby(items, key=lambda item: item.path)
        for item in sorted(module_items, key=requires_notebook)
    ]


def requires_notebook(item):
    return "lesson" in getattr(item, "fixturenames", ())


@pytest.fixture(scope="session")
def core_pool(tmp_path_factory):
    # The base directories of all xdist workers have the same parent.
    return CorePool(tmp_path_factory.getbasetemp().parent)


@pytest.fixture(autouse=True)
def reserved_cores(request, core_pool):
    marker = request.node.get_closest_marker("cores")
    with core_pool.reserve_cores(marker.args[0] if marker else 0):
        yield


@pytest.fixture(scope="module", autouse=True)
def lesson_future(request, core_pool):
    """Run the notebook in the background. With `--store-outputs`, save it if no test fails."""
    if not any(
        item.path == request.path for item in filter(requires_notebook, request.session.items)
    ):
        yield None
        return
    file = notebook_runner.find_lesson_file(int(request.path.stem.split("_")[1]))
    notebook = notebook_runner.read_notebook(file)
    cores_by_cell = get_cores_by_cell(notebook, request.module)
    failure_count = request.session.testsfailed
    with ThreadPoolExecutor() as executor:
        future = executor.submit(
            notebook_runner.execute_notebook,
            notebook,
            lambda cell_id: core_pool.reserve_cores(cores_by_cell.get(cell_id, 0)),
        )
        yield future
    if request.config.getoption("--store-outputs") and request.session.testsfailed == failure_count:
        for cell_id, cell in future.result().items():
            reasons = [run.reason for run in cell.report if run.machine_overloaded]
            assert not reasons, f"{file.name} was not stored: cell {cell_id} is inconclusive."
        notebook_runner.store_outputs(notebook, file)


@pytest.fixture(scope="module")
def lesson(lesson_future):
    """The results of the lesson's code cells by id, after a run in a fresh kernel."""
    cells = lesson_future.result()
    for cell_id, cell in cells.items():
        assert None not in cell.answers, f"Cell {cell_id} selected no option: {cell.text}"
    question_count = sum(cell.text.count("Predict: ") for cell in cells.values())
    assert sum(len(cell.answers) for cell in cells.values()) == question_count
    return cells


def get_cores_by_cell(notebook, module):
    cells = notebook_runner.get_code_cells(notebook)
    declared_cores = getattr(module, "CORES_BY_CELL", {})
    assert declared_cores.keys() <= {cell.id for cell in cells}
    # The first `%%tasks` cell starts the fork servers, which import Celery.
    startup_ids = [cell.id for cell in cells if cell.source.startswith("%%tasks")][:1]
    return dict.fromkeys(startup_ids, 1) | declared_cores
