"""The notebook interface in a real kernel. All tests share one run of one notebook."""

import nbformat
import pytest

from tools.harness import notebook_runner

TASKS_CELL = """%%tasks
import time

@app.task(time_limit=1)
def swallow():
    try:
        time.sleep(60)
    except:
        pass
"""
DOWNLOAD_CELL = """%%tasks
from urllib.request import urlopen
import lab

@app.task
def download(url):
    return [urlopen(item).read().decode() for item in (url, lab.page_url("from the worker"))]
"""
SESSION_CELL = """
url = lab.page_url("from the kernel")
with lab.workers(download):
    pages = download.delay(url).get()
"""
CELL_SOURCES = {
    "setup": "import os\nenvironment = dict(os.environ)\nimport lab",
    "tasks": TASKS_CELL,
    "predict": "lab.predict('<Stored>?', ['SUCCESS', 'FAILURE'], 'state')",
    "run": "lab.run(swallow)",
    "download": DOWNLOAD_CELL,
    "session": SESSION_CELL,
    "invalid-pool": "lab.run('sleep', pool='gevnt')",
    "magic-arguments": "%%tasks --pool gevent\nURL = 1",
    "environment": "changes = sorted(dict(environment.items() ^ os.environ.items()))",
}
FAILING_CELL_IDS = {"invalid-pool", "magic-arguments"}


@pytest.fixture(scope="module")
def cells():
    notebook = nbformat.v4.new_notebook()
    for cell_id, source in CELL_SOURCES.items():
        tags = ["raises-exception"] if cell_id in FAILING_CELL_IDS else []
        notebook.cells.append(
            nbformat.v4.new_code_cell(source, id=cell_id, metadata={"tags": tags})
        )
    return notebook_runner.execute_notebook(notebook)


def test_prediction_is_displayed_once_and_answered_by_the_next_run(cells):
    (question,) = cells["predict"].outputs
    assert "&lt;Stored&gt;?" in question.data["text/html"]
    run = cells["run"].report
    assert run.state == "SUCCESS"
    assert cells["run"].answers == [None if run.machine_overloaded else "SUCCESS"]
    assert cells["session"].answers == []


def test_finding_refers_to_the_cell_and_counts_the_magic_line(cells):
    findings = cells["run"].report.findings
    locations = [(item.file, item.line) for item in findings if item.kind == "timeout-swallowed"]
    assert locations == [("<cell 2>", 8)]


def test_report_is_displayed_as_a_summary_and_a_timeline(cells):
    *_, summary, timeline = cells["run"].outputs
    assert "timeout-swallowed" in summary.data["text/html"]
    assert "swallow" in timeline.data["image/svg+xml"]


def test_page_url_works_in_the_kernel_and_in_the_worker(cells):
    assert cells["session"].variables["pages"] == ["from the kernel", "from the worker"]


def test_lab_error_is_displayed_without_a_traceback(cells):
    (error,) = cells["invalid-pool"].outputs
    (line,) = error.traceback
    assert line.startswith("LabError: No pool named 'gevnt'. Did you mean gevent")


def test_magic_rejects_arguments(cells):
    (error,) = cells["magic-arguments"].outputs
    assert error.evalue.startswith("%%tasks takes no arguments.")


def test_running_the_lab_does_not_change_the_kernels_environment(cells):
    assert cells["environment"].variables["changes"] == []
