from types import SimpleNamespace

import pytest

from lab import LabError
from lab.notebook.task_cells import TaskCells
from lab.runner.runtime import get_runtime


def make_task_source(name, body="pass"):
    return f"@app.task\ndef {name}(): {body}\n"


def make_cells(*sources):
    cells = TaskCells()
    for execution_count, source in enumerate(sources, start=1):
        cells.add_cell(source, execution_count)
    return cells


def get_loaded_cells(cells, *task_names):
    """Return the cells that a worker would load, by file name and in order."""
    return {cell["file"]: cell for cell in cells.build_target(task_names).program["cells"]}


def test_dependencies_load_first_and_unrelated_cells_do_not_load():
    cells = make_cells(
        make_task_source("fetch", "download()"),
        "def download(): return URL",
        make_task_source("unrelated"),
        "URL = 1",
    )
    loaded_cells = get_loaded_cells(cells, "fetch")
    assert [(file, cell["imports"]) for file, cell in loaded_cells.items()] == [
        ("<cell 4>", {}),
        ("<cell 2>", {"URL": "<cell 4>"}),
        ("<cell 1>", {"download": "<cell 2>"}),
    ]


def test_cells_that_depend_on_each_other_load_once():
    cells = make_cells(make_task_source("fetch", "parse()"), make_task_source("parse", "fetch()"))
    program = cells.build_target(["fetch", "parse"]).program
    assert [cell["file"] for cell in program["cells"]] == ["<cell 2>", "<cell 1>"]


def test_free_name_resolves_to_the_latest_definition():
    cells = make_cells("URL = 1\nSIZE = 1", make_task_source("fetch", "URL"), "URL = 2")
    assert get_loaded_cells(cells, "fetch")["<cell 2>"]["imports"] == {"URL": "<cell 3>"}


def test_definition_in_the_same_cell_takes_precedence_over_a_later_one():
    cells = make_cells("URL = 1\n" + make_task_source("fetch", "URL"), "URL = 2")
    (cell,) = get_loaded_cells(cells, "fetch").values()
    assert (cell["file"], cell["imports"]) == ("<cell 1>", {})


def test_redefined_task_is_marked_as_superseded_in_a_cell_that_is_still_needed():
    cells = make_cells("URL = 1\n" + make_task_source("fetch"), make_task_source("fetch", "URL"))
    assert [cell["superseded"] for cell in get_loaded_cells(cells).values()] == [["fetch"], []]


def test_task_that_is_redefined_as_a_plain_function_is_no_longer_a_task():
    cells = make_cells(make_task_source("fetch") + make_task_source("parse"), "def fetch(): pass")
    with pytest.raises(LabError, match="No task named 'fetch'"):
        cells.build_target(["fetch"])


def test_rerunning_a_cell_removes_the_names_of_its_earlier_version():
    cells = TaskCells()
    cells.add_cell(make_task_source("fetch_old"), 1, "cell-id")
    cells.add_cell(make_task_source("fetch_new"), 2, "cell-id")
    assert list(get_loaded_cells(cells)) == ["<cell 2>"]
    with pytest.raises(LabError, match=r"fetch_old: it was removed .*<cell 2> defines fetch_new"):
        cells.build_target(["fetch_old"])


def test_repeated_execution_count_gives_unique_file_names():
    cells = TaskCells()
    for name in "fetch", "parse", "store":
        cells.add_cell(make_task_source(name), 7)
    assert list(get_loaded_cells(cells)) == ["<cell 7>", "<cell 7.1>", "<cell 7.2>"]


@pytest.mark.parametrize(
    ("task_names", "expected"),
    [([], ("notebook", None)), (["parse", "fetch"], ("parse, fetch", "parse"))],
)
def test_target_has_a_label_and_its_first_task(task_names, expected):
    cells = make_cells(make_task_source("fetch"), make_task_source("parse"))
    target = cells.build_target(task_names)
    assert (target.label, target.task_name) == expected
    assert len(target.program["cells"]) == 2


def test_target_requires_at_least_one_task():
    with pytest.raises(LabError, match=r"no tasks yet.*%%tasks"):
        make_cells("URL = 1").build_target([])


def test_cell_code_does_not_run_in_the_kernel(tmp_path):
    make_cells(f"file = open({str(tmp_path / 'marker')!r}, 'w')")
    assert list(tmp_path.iterdir()) == []


def test_proxy_without_a_worker_explains_how_to_run_the_task():
    (fetch,) = TaskCells().add_cell(make_task_source("fetch"), 1)
    assert repr(fetch) == "<task fetch>"
    assert not hasattr(fetch, "_repr_html_")
    with pytest.raises(LabError, match=r"Try lab\.run\(fetch\)"):
        fetch()
    with pytest.raises(LabError, match="No workers are running"):
        fetch.delay()


def test_proxy_forwards_to_the_innermost_session(monkeypatch):
    (fetch,) = TaskCells().add_cell(make_task_source("fetch"), 1)
    lookups = [{"fetch": SimpleNamespace(name=name)}.get for name in ("outer", "inner")]
    monkeypatch.setattr(get_runtime(), "task_lookups", lookups)
    assert fetch.name == "inner"
