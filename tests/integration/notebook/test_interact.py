"""`lab.interact` on live workers, driven by the messages that its form sends."""

import pytest

import lab
from lab.notebook.interact.widget import ControlsWidget
from lab.polling import wait_until

TIMEOUT_SECONDS = 60
SOURCE = """
import time

@app.task
def work(path, label, seconds=0):
    with open(path, "a") as file:
        print(label, file=file)
    time.sleep(seconds)
    return label
"""


class Frontend:
    def __init__(self, task, log_path):
        log_path.touch()
        self.log_path, self.reports = log_path, []
        controls = lab.interact(task, args=[str(log_path), "initial"], max_seconds=600)
        self.widget = ControlsWidget(controls._form, self.reports.append)
        self.form = self.widget.children[0]

    def send(self, action, **arguments):
        values = {f"argument:{name}": text for name, text in arguments.items()}
        self.form._handle_custom_msg({"action": action, "values": values}, [])

    def list_starts(self):
        return self.log_path.read_text().split()

    def wait_until_idle(self):
        assert wait_until(lambda: self.widget._scheduler._thread is None, TIMEOUT_SECONDS)


@pytest.fixture
def frontend(define_tasks, tmp_path):
    frontend = Frontend(define_tasks(SOURCE), tmp_path / "log")
    yield frontend
    frontend.widget.close()
    frontend.wait_until_idle()


def test_changes_stop_the_run_in_progress_and_only_the_last_one_runs(frontend):
    frontend.send("change", label="'before Run'")
    frontend.wait_until_idle()
    frontend.send("run", label="'first'", seconds="600")
    assert wait_until(frontend.list_starts, TIMEOUT_SECONDS)
    frontend.send("run")
    # The lock stands for changes that arrive faster than a worker starts.
    with frontend.widget._scheduler._lock:
        for index in range(20):
            frontend.send("change", label=str(index), seconds="0")
    frontend.wait_until_idle()
    assert frontend.list_starts() == ["first", "19"]
    assert [report.result for report in frontend.reports] == [19]
    assert frontend.widget.children[-1].replay == frontend.reports[0].replay().to_json()


def test_stop_ends_the_run_and_errors_are_shown_in_place(frontend, define_tasks):
    frontend.send("run", seconds="600")
    assert wait_until(frontend.list_starts, TIMEOUT_SECONDS)
    frontend.send("stop")
    frontend.wait_until_idle()
    assert (frontend.form.status, frontend.form.running, frontend.reports) == (
        "Stopped.",
        False,
        [],
    )
    frontend.send("change", seconds="soon")
    assert "seconds must be a Python literal" in frontend.form.error
    define_tasks(f"import no_such_module\n{SOURCE}")
    frontend.send("run", seconds="0")
    frontend.wait_until_idle()
    assert "no_such_module" in frontend.form.error


def test_task_from_a_file_runs_only_on_run(tmp_path):
    (tmp_path / "tasks.py").write_text(f"from celery import Celery\napp = Celery()\n{SOURCE}")
    frontend = Frontend(f"{tmp_path}/tasks.py:work", tmp_path / "log")
    for action, label in ("change", "1"), ("run", "2"), ("change", "3"):
        frontend.send(action, label=label)
        frontend.wait_until_idle()
    assert frontend.list_starts() == ["2"]
    assert "Press Run" in frontend.form.status


def test_run_method_uses_the_given_values(define_tasks, tmp_path):
    controls = lab.interact(define_tasks(SOURCE), args=[str(tmp_path / "log"), "a"])
    report = controls.run(pool="solo", label="b")
    assert (report.pool, report.result, controls.report) == ("solo", "b", report)
