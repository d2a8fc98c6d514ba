"""No earlier version of a task runs after its `%%tasks` cell has failed or was edited."""

import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from lab import LabError
from lab.notebook import magic
from lab.notebook.state import NotebookState
from lab.runner.runtime import Runtime
from lab.runner.targets import resolve_target

FETCH = """%%tasks
import time

TIMEOUT = 1

def download():
    time.sleep(TIMEOUT)

@app.task(time_limit=1)
def fetch():
    return download()
"""
CRAWL = "%%tasks\n@app.task\ndef crawl():\n    return download()\n"
UNRELATED = "%%tasks\n@app.task\ndef parse(page):\n    burn(3)\n"
# By name: an edit of FETCH, and the cause that the error must give.
FAILING_EDITS = {
    "body": (FETCH.replace("return download()", "return download("), "SyntaxError on line 11"),
    "def keyword": (FETCH.replace("def fetch", "df fetch"), "SyntaxError"),
    "task name": (FETCH.replace("def fetch", "def fet-ch"), "SyntaxError"),
    "indentation": (FETCH.replace("def fetch", "  def fetch"), "SyntaxError"),
    "open string": (FETCH.replace("= 1\n", '= """\n'), "SyntaxError"),
    "null byte": (FETCH + "\0", "SyntaxError"),
    "magic argument": (FETCH.replace("%%tasks", "%%tasks -P solo"), "takes no arguments"),
    "misspelled magic": (FETCH.replace("%%tasks", "%%task"), "UsageError"),
    "comment above the magic": ("# Try 2\n" + FETCH, "UsageError"),
    "no magic": (FETCH.removeprefix("%%tasks\n"), "first line is not %%tasks"),
}


class Notebook:
    """A real IPython shell, with the metadata that a front end would send."""

    def __init__(self, shell, cells):
        self.shell, self.cells, self.sends_ids = shell, cells, True

    def run(self, source, cell_id, deleted=()):
        metadata = {"cellId": cell_id, "deletedCells": deleted} if self.sends_ids else {}
        self.shell.parent_header = {"metadata": metadata}
        self.shell.run_cell(source, store_history=True)

    def list_files(self, variable):
        """Return the cells that a worker would load for the task in `variable`."""
        target = resolve_target(self.shell.user_ns[variable])
        return [cell["file"] for cell in target.program["cells"]]


@pytest.fixture
def notebook(monkeypatch, tmp_path):
    config = Config({"HistoryManager": {"enabled": False}})
    shell = InteractiveShell(config=config, ipython_dir=str(tmp_path))
    state = NotebookState()
    monkeypatch.setattr(magic, "get_notebook_state", lambda: state)
    monkeypatch.setattr("lab.rendering.frontend.get_ipython", lambda: shell)
    monkeypatch.setattr(Runtime, "warm_up", lambda self: None)
    monkeypatch.setattr(shell, "showtraceback", lambda *args, **kwargs: None)
    magic.TasksMagic(shell).register_magic()
    yield Notebook(shell, state.cells)
    shell.cleanup()


@pytest.mark.parametrize("sends_ids", [True, False])
@pytest.mark.parametrize(("source", "cause"), FAILING_EDITS.values(), ids=FAILING_EDITS)
def test_failed_cell_blocks_its_tasks_until_it_is_corrected(notebook, sends_ids, source, cause):
    notebook.sends_ids = sends_ids
    notebook.run(FETCH, "a")
    notebook.run(CRAWL, "b")
    notebook.run(UNRELATED, "c")
    notebook.run("alias = fetch", "d")
    notebook.run(source, "a")
    with pytest.raises(LabError, match=rf"(?s)run fetch: it is defined in <cell 5>.*{cause}"):
        notebook.list_files("alias")
    with pytest.raises(LabError, match="run crawl: it uses download, which is defined in <cell 5>"):
        notebook.list_files("crawl")
    with pytest.raises(LabError, match="<cell 5>"):
        notebook.cells.build_target([])
    assert notebook.list_files("parse") == ["<cell 3>"]

    notebook.run(FETCH, "a")
    assert notebook.list_files("alias") == ["<cell 6>"]
    assert notebook.list_files("crawl") == ["<cell 6>", "<cell 2>"]
    assert len(notebook.cells.build_target([]).program["cells"]) == 3


@pytest.mark.parametrize("source", ["%%tasks\n", "%%tasks\n# @app.task\n# def fetch(): pass"])
def test_emptied_cell_blocks_its_task(notebook, source):
    notebook.run(FETCH, "a")
    notebook.run(source, "a")
    with pytest.raises(LabError, match=r"(?s)<cell 2>.*(is empty|defines nothing)"):
        notebook.list_files("fetch")


@pytest.mark.parametrize("sends_ids", [True, False])
def test_task_whose_first_version_fails_is_an_error_and_can_be_renamed(notebook, sends_ids):
    notebook.sends_ids = sends_ids
    for source in FETCH + ")", FETCH + "))":
        notebook.run(source, "a")
    with pytest.raises(LabError, match="<cell 2>"):
        notebook.list_files("fetch")
    notebook.run(FETCH.replace("fetch", "get"), "a")
    assert notebook.cells.build_target([]).program["cells"][0]["file"] == "<cell 3>"


def test_failed_new_cell_blocks_the_task_that_it_would_redefine(notebook):
    notebook.run(FETCH, "a")
    notebook.run("%%tasks\n@app.task\ndef fetch(:", "b")
    with pytest.raises(LabError, match="<cell 2>"):
        notebook.list_files("fetch")


def test_renamed_task_does_not_fall_back_to_an_older_cell(notebook):
    notebook.run(FETCH, "a")
    notebook.run(CRAWL.replace("download", "fetch"), "b")
    notebook.run(CRAWL.replace("crawl", "fetch"), "c")
    notebook.run(CRAWL.replace("crawl", "fetch_page"), "c")
    with pytest.raises(LabError, match=r"run fetch: it was removed.*<cell 4> defines fetch_page"):
        notebook.list_files("fetch")
    with pytest.raises(LabError, match="run crawl: it uses fetch, which was removed"):
        notebook.list_files("crawl")
    assert notebook.list_files("fetch_page") == ["<cell 1>", "<cell 4>"]
    notebook.run(FETCH, "a")
    assert notebook.list_files("crawl") == ["<cell 5>", "<cell 2>"]


def test_deleted_failed_cell_blocks_only_its_own_task(notebook):
    notebook.run(UNRELATED, "a")
    notebook.run(FETCH, "b")
    notebook.run(FETCH + ")", "b")
    notebook.run("pass", "c", deleted=["b"])
    assert [cell["file"] for cell in notebook.cells.build_target([]).program["cells"]] == [
        "<cell 1>"
    ]
    with pytest.raises(LabError, match="<cell 3>, which failed and was deleted"):
        notebook.list_files("fetch")


@pytest.mark.parametrize(
    ("source", "cell_id"),
    [("print(fetch)", "a"), ("1 / 0", "b"), ("TIMEOUT = 1 / 0", "b"), ("def fetch_all(:", "b")],
)
def test_plain_python_cell_does_not_affect_a_task(notebook, source, cell_id):
    notebook.run(FETCH, "a")
    notebook.run(source, cell_id)
    assert notebook.list_files("fetch") == ["<cell 1>"]
