import itertools
import signal
import sys
import textwrap

import pytest

from lab.notebook.task_cells import TaskCells
from lab.runner.runtime import get_runtime

# As in `celery-lab start`: this saves each test process 2 s when it imports nbformat.
sys.modules.setdefault("rfc3987_syntax", None)


def pytest_addoption(parser):
    parser.addoption(
        "--store-outputs",
        action="store_true",
        help="write each lesson's fresh outputs into notebooks/, if its claims hold",
    )


@pytest.fixture(autouse=True, scope="session")
def private_redis():
    """The tests never use a server that the developer's shell happens to name."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("LAB_REDIS_URL", raising=False)
        yield


@pytest.fixture(autouse=True, scope="session")
def default_sigint_handler():
    """A shell script's `&` ignores SIGINT in all that it starts, and some tests send SIGINT."""
    inherited_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited_handler)


@pytest.fixture
def define_tasks(monkeypatch):
    """Define tasks as a `%%tasks` cell would. Returns the one task, or a list of them."""
    cells, execution_counts = TaskCells(), itertools.count(1)
    monkeypatch.setattr(get_runtime(), "default_provider", cells)

    def add_cell(source):
        tasks = cells.add_cell(textwrap.dedent(source), next(execution_counts))
        return tasks[0] if len(tasks) == 1 else tasks

    return add_cell


@pytest.fixture
def page():
    """A desktop-sized page. Playwright's event loop runs only for the length of the test."""
    from tools.harness.browser import launch_chromium

    with launch_chromium() as browser:
        yield browser.new_page(viewport={"width": 1280, "height": 900})
