import re

import pytest
from click.testing import CliRunner

import lab
from lab.analysis import KINDS
from lab.cli.main import command_group
from tests.lessons.helpers import assert_clean, assert_duration, read_cell
from tools.harness import notebook_runner

pytestmark = pytest.mark.slow

CORES_BY_CELL = {"first": 1, "command": 1, "red": 1, "green": 1, "large": 1}

TASK = "tasks.py:index_page"


@pytest.fixture
def fixed_project(lesson, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tasks.py").write_text(read_cell(17, "tasks-file").partition("\n")[2])
    (tmp_path / "resilience.py").write_text(lesson["fix"].variables["mended"])


def test_run_below_its_limit_reports_that_the_limit_was_not_reached(lesson):
    run = lesson["first"].report
    assert (run.state, run.limit_reached) == ("SUCCESS", False)
    assert_clean(run)
    assert run.main.starts[0].hard_limit == 30
    assert "no all-clear" in run.reason


def test_sweep_interrupts_each_step_and_finds_the_handler(lesson):
    _, *swept = lesson["sweep"].report
    assert lesson["sweep"].answers == ["detect_language"]
    assert [run.state for run in swept] == ["FAILURE", "SUCCESS", "FAILURE"]
    for run, step in zip(swept, ["fetch", "detect_language", "store"], strict=True):
        functions = [frame.function for frame in run.main.starts[0].stack_at_limit]
        assert step in functions
        assert "logged" not in functions
    (finding,) = swept[1].findings
    assert (finding.kind, finding.function) == ("timeout-swallowed", "logged")
    assert re.search(r"^ +resilience\.py:\d+ in logged", lesson["finding"].text, re.MULTILINE)


def test_command_fails_its_check(lesson):
    assert "exit status 1" in lesson["command"].text
    assert "logged()" in lesson["command"].text


def test_regression_test_fails_and_then_passes(lesson):
    assert "had to stop within" in lesson["red"].text
    assert "1 failed" in lesson["red"].text
    assert "1 passed" in lesson["green"].text


def test_unreached_limit_passes_the_check_and_fails_the_fixture(celery_lab):
    assert CliRunner().invoke(command_group, ["run", "quick", "--check"]).exit_code == 0
    with pytest.raises(AssertionError, match="no limit stopped the task"):
        celery_lab.assert_stops("quick", within=1)


def test_large_page_blocks_the_loop(lesson):
    run = lesson["large"].report
    assert lesson["large"].answers == ["loop-blocked"]
    assert run.exception == "TimeLimitExceeded"
    assert run.body_ran >= 2
    assert "detect_language" in [frame.function for frame in run.main.starts[0].escaped.stack]
    assert "loop-blocked in extract_text()" in lesson["large-finding"].text


def test_table_lists_every_finding_in_order_with_its_lesson():
    notebook = notebook_runner.read_notebook(notebook_runner.find_lesson_file(17))
    text = "\n".join(cell.source for cell in notebook.cells)
    rows = re.findall(r"^\| `([a-z-]+)` \|(.*)", text, re.MULTILINE)
    assert [kind for kind, _ in rows] == list(KINDS)
    assert all(KINDS[kind].lesson in rest for kind, rest in rows)


@pytest.mark.usefixtures("fixed_project")
@pytest.mark.cores(1)
def test_fixed_project_is_stopped_on_prefork_and_gevent_ignores_its_soft_limit():
    large = lab.run(TASK, args=[1500], time_limit=1, pool="prefork")
    assert large.exception == "TimeLimitExceeded"
    assert_clean(large)
    assert_duration(large.body_ran, large, maximum=1.5)
    on_gevent, on_prefork = lab.run(TASK, soft_time_limit=0.75, pool=["gevent", "prefork"])
    assert (on_gevent.state, on_gevent.kinds) == ("SUCCESS", {"limit-ignored"})
    assert on_prefork.exception == "SoftTimeLimitExceeded"
    assert_clean(on_prefork)
