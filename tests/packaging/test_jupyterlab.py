"""A learner's first minutes, in a browser, on the JupyterLab that `celery-lab start` launches."""

import json
import sys
import tempfile
from pathlib import Path

import psutil
import pytest
from playwright.sync_api import expect

from lab.polling import wait_until
from lab.runner.processes import process_tree
from tools.harness.command import EXECUTABLE
from tools.harness.environments import BIN_DIRECTORY
from tools.harness.jupyter import WIDGET_EXTENSIONS, JupyterClient
from tools.harness.jupyterlab import TIMEOUT_MS, NotebookPanel, start_jupyterlab, wait_for_text
from tools.harness.servers import make_user_environment

pytestmark = pytest.mark.slow
TIMEOUT_SECONDS = TIMEOUT_MS / 1000


@pytest.fixture(scope="module")
def home_directory():
    # pytest's paths are too long for the lab's unix sockets.
    with tempfile.TemporaryDirectory() as path:
        yield Path(path)


@pytest.fixture(scope="module")
def jupyter_url(home_directory):
    """Started without its environment on PATH, by a user with a "python3" kernel of their own."""
    kernel_file = home_directory / "jupyter" / "kernels" / "python3" / "kernel.json"
    kernel_file.parent.mkdir(parents=True)
    kernel_file.write_text(
        json.dumps({"argv": ["false"], "display_name": "", "language": "python"})
    )
    environment = {
        "JUPYTER_PATH": str(home_directory / "jupyter"),
        "PATH": make_user_environment(home_directory)["PATH"].replace(f"{BIN_DIRECTORY}:", ""),
    }
    with start_jupyterlab(home_directory, "Zoë's lab", environment) as url:
        yield url


def test_learner_runs_lesson_one_edits_its_task_and_sees_the_new_result(jupyter_url, page):
    page.set_default_timeout(TIMEOUT_MS)
    page.goto(jupyter_url)
    welcome = NotebookPanel(page, "Celery Timeout Lab")
    wait_for_text(welcome.run_cell("lab.run("), "SUCCESS")
    welcome.panel.get_by_role("link", name="A 1 s limit, a 3 s task").click()

    lesson = NotebookPanel(page, "The limit is a timer")
    lesson.run_cell("import lab")
    lesson.run_cell("burn(3)")
    # With this latency the overdue timer fires even on an overloaded machine.
    lesson.replace_line("lab.run(parse,", "lab.run(parse, backend_latency=25)")
    output = lesson.run_cell("lab.run(parse,")
    wait_for_text(output, "finished-but-failed")
    output.get_by_role("button", name="Next step").wait_for()

    lesson.replace_line("burn(3)", "burn(0.01)")
    lesson.run_cell("burn(0.01)")
    output = lesson.run_cell("lab.run(parse,")
    wait_for_text(output, "SUCCESS")
    expect(output).not_to_contain_text("FAILURE")


def test_kernel_uses_this_interpreter_and_finds_the_command(jupyter_url):
    with JupyterClient.from_url(jupyter_url).start_kernel("scratch.ipynb") as kernel:
        assert kernel.execute_cell("import sys; sys.prefix") == repr(sys.prefix)
        assert kernel.execute_cell("!command -v celery-lab").strip() == EXECUTABLE


def test_server_has_the_widget_extensions(jupyter_url):
    assert JupyterClient.from_url(jupyter_url).list_extensions() >= WIDGET_EXTENSIONS


def test_kernel_restart_during_a_run_leaves_no_process_or_file(jupyter_url, home_directory):
    # The kernel gets a temporary directory of its own, which no other test's kernel writes to.
    temporary_directory, started_file = home_directory / "restart", home_directory / "started"
    temporary_directory.mkdir()
    jupyter = JupyterClient.from_url(jupyter_url)
    with jupyter.start_kernel("restart.ipynb") as kernel:
        kernel.execute_cell(f"import os; os.environ['TMPDIR'] = {str(temporary_directory)!r}")
        kernel_process = psutil.Process(int(kernel.execute_cell("import lab; os.getpid()")))
        kernel.execute_cell(
            "%%tasks\nimport time\n@app.task\ndef wait_for_restart():\n"
            f"    open({str(started_file)!r}, 'w').close()\n    time.sleep(600)"
        )
        kernel.submit_cell("lab.run(wait_for_restart, pool='prefork', max_seconds=600)")
        assert wait_until(started_file.exists, TIMEOUT_SECONDS, interval=0.05)
        pids = [process.pid for process in [kernel_process, *kernel_process.children(True)]]
        assert len(pids) >= 5, "Expected the kernel, the supervisor, Redis, a worker and its child."
        assert list(temporary_directory.glob("celery-lab-*"))

        def list_leftovers():
            return [*filter(process_tree.is_alive, pids), *temporary_directory.glob("celery-lab-*")]

        # JupyterLab's restart button sends this request.
        jupyter.send_request("POST", f"api/kernels/{kernel.id}/restart")
        wait_until(lambda: not list_leftovers(), TIMEOUT_SECONDS, interval=0.05)
        assert list_leftovers() == []
