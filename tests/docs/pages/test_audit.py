"""The commands, settings and regression test on the audit page are run unchanged."""

import json
import re
import shlex
import subprocess

import pytest
from click.testing import CliRunner

from lab.analysis.stop_check import describe_stop_failure
from lab.cli.main import command_group
from lab.pytest_plugin import CeleryLab
from lab.report import Outcome
from tests.docs.pages import markdown_parsing
from tools.harness.command import write_files
from tools.measurements import store, swallowed_timeouts, sweep

PAGE = markdown_parsing.read_page("audit.md")
STORED_REPORTS = store.load_rows("swallowed_timeouts")
TIME_SCALE = 3


class LoadTolerantLab(CeleryLab):
    """The `celery_lab` fixture for a task that is `TIME_SCALE` times slower, on a busy machine."""

    def assert_stops(self, target, *, within, time_limit, **options):
        assert time_limit < within
        return super().assert_stops(
            target, within=60, time_limit=time_limit * TIME_SCALE, **options
        )

    def _request_runs(self, target, options, within):
        """Omit the events from which the lab would conclude that the machine was overloaded."""
        document = super()._request_runs(target, options, within)
        (run,) = document["runs"]
        record = run["record"]
        events = [event for event in record["events"] if event["kind"] not in ("stall", "cpu-wait")]
        run["stop_failure"] = describe_stop_failure(Outcome({**record, "events": events}), within)
        return document


def extract_commands(program, text=PAGE):
    lines = re.findall(rf"^{program} .*", text.replace("\\\n", ""), re.M)
    return [shlex.split(line, comments=True) for line in lines]


def get_stored_report(tool):
    return {name: row[tool] for name, row in STORED_REPORTS.items()}


@pytest.fixture
def sample_project(tmp_path):
    return swallowed_timeouts.write_project(tmp_path)


def test_every_documented_command_and_flag_parses():
    pages = "".join(map(markdown_parsing.read_page, ["audit.md", "cheat-sheet.md", "stuck.md"]))
    flags = [shlex.split(flag) for flag in re.findall(r"`(--[a-z-]+ [^`]+)`", PAGE)]
    commands = [argv[1:] for argv in extract_commands("celery-lab", pages)]
    assert len(flags) > 8 and len(commands) > 3
    for name, *arguments in commands + [["run", "tasks.py:fetch", *flag] for flag in flags]:
        context = command_group.commands[name].make_context(name, arguments)
        assert len(context.params["targets"]) == 1


def test_the_static_tools_report_the_stored_rules(sample_project):
    assert swallowed_timeouts.run_static_tools(sample_project) == {
        tool: get_stored_report(tool) for tool in ("grep", "ruff", "flake8-async")
    }


@pytest.mark.slow
def test_the_lab_reports_the_stored_functions(sample_project):
    assert swallowed_timeouts.find_swallowing_functions(sample_project) == get_stored_report("lab")


def test_the_first_grep_is_the_measured_one_and_the_second_finds_what_linters_miss(sample_project):
    first_command, second_command = extract_commands("grep")
    assert first_command == swallowed_timeouts.GREP_COMMAND
    output = subprocess.check_output(second_command, cwd=sample_project, text=True)
    assert set(re.findall(r"(\w+)\.py:", output)) == {"suppressed", "own_timer", "exit_true"}


def test_only_the_middle_limit_of_the_stored_sweep_finds_the_handler():
    rows = store.load_rows("sweep")
    verdicts = re.findall(r"limit: (\w+)$", "\n".join(rows["output"]), re.M)
    assert (rows["status"], verdicts) == (1, ["clean", "clean", "findings", "clean"])
    assert "no all-clear" in " ".join(rows["output"])


@pytest.mark.slow
def test_the_regression_test_fails_until_the_handler_is_narrowed(tmp_path, monkeypatch):
    source = sweep.EXAMPLE_FILE.read_text().replace("sleep(", f"sleep({TIME_SCALE} * ")
    file = tmp_path / "tasks.py"
    file.write_text(source)
    monkeypatch.chdir(tmp_path)
    namespace = {}
    exec(markdown_parsing.extract_titled_blocks("audit.md")["test_limits.py"], namespace)
    (regression_test,) = (value for name, value in namespace.items() if name.startswith("test_"))
    with pytest.raises(AssertionError, match="the task swallowed its timeout"):
        regression_test(LoadTolerantLab())
    file.write_text(source.replace("except BaseException", "except OSError"))
    regression_test(LoadTolerantLab())


@pytest.mark.slow
def test_the_environment_selects_the_django_settings(tmp_path, monkeypatch):
    files = {
        "manage.py": "os.environ.setdefault('DJANGO_SETTINGS_MODULE', 'shop.settings')",
        "shop/__init__.py": "",
        "shop/settings.py": "raise RuntimeError('the development settings were loaded')",
        "shop/test_settings.py": "USE_TZ = True\nSETTINGS_NAME = 'test'",
        "orders/__init__.py": "",
        "orders/tasks.py": (
            "import celery, django.conf\n"
            "@celery.shared_task\n"
            "def invoice(order): return django.conf.settings.SETTINGS_NAME"
        ),
    }
    write_files(tmp_path, files)
    monkeypatch.chdir(tmp_path)
    name, value, command = re.search(r"^export (\w+)=(.*)\ncelery-lab (.*)", PAGE, re.M).groups()
    result = CliRunner().invoke(command_group, f"{command} --json", env={name: value})
    assert result.exit_code == 0, result.output
    (run,) = json.loads(result.stdout)["runs"]
    assert Outcome(run["record"]).result == "test"
