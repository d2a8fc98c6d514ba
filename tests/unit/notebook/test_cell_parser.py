import pytest

from lab import LabError
from lab.notebook.cell_parser import parse_cell


@pytest.mark.parametrize(
    ("source", "expected_names"),
    [
        ("@app.task\ndef fetch(): pass", ["fetch"]),
        ("@app.task(time_limit=1)\ndef fetch(): pass", ["fetch"]),
        ("@shared_task\ndef fetch(): pass", ["fetch"]),
        ("@celery.shared_task(bind=True)\n@cache\ndef fetch(self): pass", ["fetch"]),
        ("fetch = app.task(time_limit=1)(download)", ["fetch"]),
        ("fetch = app.register_task(Fetch())", ["fetch"]),
        ("@app.task\ndef parse(): pass\n@app.task\ndef fetch(): pass", ["parse", "fetch"]),
        ("@cache\ndef fetch(): pass", []),
        ("fetch = download()", []),
        ("def create():\n    @app.task\n    def fetch(): pass", []),
    ],
)
def test_task_names_are_the_top_level_tasks_in_source_order(source, expected_names):
    assert parse_cell("<cell 1>", source).task_names == expected_names


def test_defined_names_are_the_top_level_bindings():
    source = "import os.path\nfrom time import sleep as pause\nURL = 1\nclass Page: size = 1\n"
    cell = parse_cell("<cell 1>", source + "def fetch():\n    text = 1")
    assert cell.defined_names == {"os", "pause", "URL", "Page", "fetch"}


def test_free_names_include_nested_scopes_and_exclude_local_and_defined_names():
    source = """
LIMIT = 1
def fetch(url, timeout=TIMEOUT):
    text = download(url, LIMIT)
    return lambda: [parse(line) for line in text]
"""
    assert parse_cell("<cell 1>", source).free_names == {"TIMEOUT", "download", "parse"}


@pytest.mark.parametrize("line", ["def fetch(:", "return 1"])
def test_syntax_error_reports_the_line_number_and_text(line):
    with pytest.raises(LabError, match=r"^SyntaxError on line 2: ") as error:
        parse_cell("<cell 1>", f"import time\n{line}")
    assert str(error.value).endswith(f"\n    {line}")


def test_syntax_warning_is_not_emitted_in_the_kernel(recwarn):
    parse_cell("<cell 1>", "def fetch():\n    try: pass\n    finally: return 1")
    assert recwarn.list == []


def test_cell_that_defines_no_name_is_rejected():
    with pytest.raises(LabError, match=r"defines nothing.*config="):
        parse_cell("<cell 1>", "app.conf.task_time_limit = 1")
