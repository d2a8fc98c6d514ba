"""The examples of release 0.1.0's API page work unchanged. Their limits assume an idle machine."""

import subprocess
import sys

import pytest
from celery import chain

import lab
from tools.harness import ROOT
from tools.harness.command import write_files

pytestmark = pytest.mark.slow


def read_example(name):
    return (ROOT / "tests/fixtures/api_page" / f"{name}.txt").read_text()


def test_run_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    exec(read_example("run"), namespace)
    outcome = namespace["report"]["gevent"]
    assert (outcome.finished, outcome.findings[0].kind) == (True, "loop-blocked")
    assert "TimeLimitExceeded" in (tmp_path / "cpu-loop.svg").read_text()


def test_workers_example(define_tasks):
    fetch, parse = define_tasks("""
        from urllib.request import urlopen

        @app.task
        def fetch(url):
            return urlopen(url).read().decode()

        @app.task
        def parse(text):
            return text.upper()
    """)
    namespace = {"lab": lab, "chain": chain, "fetch": fetch, "parse": parse, "url": "data:,page"}
    exec(read_example("workers"), namespace)
    assert [task.result for task in namespace["live"].report.tasks] == ["page", "PAGE"]


def test_tasks_cell_example():
    script = f"""
from IPython import InteractiveShell
shell = InteractiveShell.instance()
for cell in "import lab", {read_example("tasks_cell")!r}, "report = lab.run(parse, pool='prefork')":
    shell.run_cell(cell).raise_error()
print(shell.user_ns["report"].exception)
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert process.stdout == "TimeLimitExceeded\n", process.stderr


def test_pytest_example(tmp_path):
    source = "import celery, time\n@celery.shared_task(time_limit=1)\ndef fetch(): time.sleep(5)"
    write_files(tmp_path, {"tasks.py": source, "test_fetch.py": read_example("pytest")})
    process = subprocess.run(
        [sys.executable, "-m", "pytest"], cwd=tmp_path, capture_output=True, text=True
    )
    assert "1 passed" in process.stdout, process.stdout
