"""The command's output and exit statuses, on recorded runs."""

import json
import re
import subprocess
import sys

import pytest
from click.testing import CliRunner

import lab
from lab import api, cases
from lab.cli.main import command_group
from lab.report import Outcome
from tools.harness import ROOT
from tools.harness.command import EXECUTABLE
from tools.site.recordings import load_outcome


def invoke_command(*arguments, **environment):
    return CliRunner().invoke(
        command_group, arguments, env=environment, prog_name="celery-lab", catch_exceptions=False
    )


def truncate_seconds(text):
    return re.sub(r"\.\d s\b", " s", text)


def load_stalled_outcome():
    record = load_outcome("sleep", "gevent").record
    started_at = next(event["t"] for event in record["events"] if event["kind"] == "started")
    stall = {"kind": "stall", "t": started_at + 0.9, "seconds": 0.8}
    return Outcome({**record, "events": [*record["events"], stall]})


@pytest.fixture
def replay(monkeypatch, tmp_path):
    """Make `api.run` return these outcomes."""
    monkeypatch.chdir(tmp_path)
    return lambda outcomes: monkeypatch.setattr(api, "run", lambda *_, **__: lab.Report(outcomes))


@pytest.mark.parametrize(
    ("verdicts", "flags", "expected_status"),
    [
        (["clean"], ["--check"], 0),
        (["clean", "findings"], ["--check"], 1),
        (["clean", "inconclusive"], ["--check"], 3),
        (["inconclusive", "findings"], ["--check"], 1),
        (["inconclusive", "findings"], [], 0),
    ],
)
def test_exit_status_is_that_of_the_worst_verdict(replay, verdicts, flags, expected_status):
    outcomes = {
        "clean": load_outcome("sleep", "gevent"),
        "findings": load_outcome("bare-except", "gevent"),
        "inconclusive": load_stalled_outcome(),
    }
    replay([outcomes[verdict] for verdict in verdicts])
    result = invoke_command("run", "sleep", "--json", *flags)
    assert [run["verdict"] for run in json.loads(result.stdout)["runs"]] == verdicts
    assert result.exit_code == expected_status


def test_demo_prints_the_readmes_table_and_saves_timelines(replay, tmp_path):
    replay([load_outcome(name, pool) for name in cases.CORE for pool in ("gevent", "prefork")])
    table = invoke_command("demo").stdout.split("\n\n")[1]
    readme = (ROOT / "README.md").read_text()
    assert f"```text\n{truncate_seconds(table)}\n```" in truncate_seconds(readme)
    assert {file.stem for file in (tmp_path / "timelines").glob("*.svg")} == set(cases.CORE)


def test_demo_marks_an_overloaded_run_and_gives_the_reason(replay):
    outcomes = [load_outcome(name, pool) for name in cases.CORE for pool in ("gevent", "prefork")]
    outcomes[2] = load_stalled_outcome()
    replay(outcomes)
    lines = invoke_command("demo").stdout.splitlines()
    assert ["sleep", "inconclusive"] in [line.split()[:2] for line in lines]
    assert lines[-2].startswith("The machine was overloaded: it stalled for 0.8 s.")


def test_cases_lists_the_core_cases_first():
    names = [line.split()[0] for line in invoke_command("cases").stdout.splitlines()]
    assert names[:5] == ["cpu-loop", "sleep", "except-exception", "bare-except", "soft-limit"]


@pytest.mark.parametrize("flag", ["-h", "--help"])
def test_help_says_that_side_effects_are_real(flag):
    assert "side effects are real" in " ".join(invoke_command("run", flag).stdout.split())


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("d", ["plain,demo", "plain,doctor"]),
        ("run bare", ["plain,bare-except"]),
        ("run tasks.p", ["file,tasks.p"]),
        ("run sleep --pool pre", ["plain,prefork"]),
        ("run sleep --swe", ["plain,--sweep"]),
        ("hint 01", ["plain,01_"]),
    ],
)
def test_shell_completion(line, expected):
    result = invoke_command(
        _CELERY_LAB_COMPLETE="bash_complete",
        COMP_WORDS=f"celery-lab {line}",
        COMP_CWORD=str(len(line.split())),
    )
    completions = result.stdout.split()
    assert all(map(str.startswith, completions, expected, strict=True)), completions


@pytest.mark.parametrize(
    ("module", "arguments"),
    [
        ("matplotlib", ["show", ROOT / "recordings/explorer/quick.json", "--plot", "run.png"]),
        ("jupyterlab", ["start"]),
    ],
)
def test_dependency_that_make_demo_omits_is_named(tmp_path, module, arguments):
    script = f"import sys; sys.modules[{module!r}] = None; from lab.cli.main import main; main()"
    command = [sys.executable, "-c", script, *arguments]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    (line,) = process.stderr.splitlines()
    assert process.returncode == 2
    assert module in line and "`make lab` installs" in line


def test_help_imports_no_heavy_package():
    script = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr));"
        "from lab.cli.main import main; main(['--help'])"
    )
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "Usage: celery-lab" in process.stdout
    heavy_modules = {"celery", "redis", "psutil", "tqdm", "nbformat", "lab.model", "lab.api"}
    assert heavy_modules.isdisjoint(process.stderr.split())


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_unwritable_output_gives_one_line_and_status_2():
    with open("/dev/full", "w") as device:
        process = subprocess.run(
            [EXECUTABLE, "cases"], stdout=device, stderr=subprocess.PIPE, text=True
        )
    assert process.returncode == 2
    assert process.stderr == "celery-lab: [Errno 28] No space left on device\n"
