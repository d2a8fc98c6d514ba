"""A dozen ways to swallow a timeout, against grep, two linters and the lab."""

import subprocess
import sys
import tempfile
import textwrap
import tomllib
from pathlib import Path

from lab.errors import LabError
from tools.harness.command import write_files
from tools.measurements import markdown, store, workers

SAMPLES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
FAULTY_SAMPLE_NAMES = [name for name, sample in SAMPLES.items() if not sample.get("correct")]
GREP_COMMAND = ["grep", "-rnE", "--include=*.py", "except:[[:space:]]*$", "."]
_LINTER_SETTINGS = {
    "pyproject.toml": '[tool.ruff.lint]\nextend-select = ["E722", "BLE001", "B012"]\n',
    ".flake8": "[flake8]\nselect = ASYNC103, ASYNC104\n",
}
_LIMIT_SECONDS = 1
_SAMPLE_HEADER = """\
import contextlib
import logging
import time

import gevent
import vendor

log = logging.getLogger(__name__)


def fetch():
    time.sleep(20)


def lookup():
"""
_VENDOR_SOURCE = """\
def call_or_default(function, default):
    try:
        return function()
    except:
        return default
"""
_TASKS_TEMPLATE = """\
import sys

from celery import shared_task

sys.path.append({site_directory!r})
import {modules}


@shared_task
def run_sample(name):
    sys.modules[name].lookup()
"""


def measure() -> store.Result:
    with tempfile.TemporaryDirectory() as directory:
        project = write_project(Path(directory))
        reports = {**run_static_tools(project), "lab": find_swallowing_functions(project)}
    rows = {name: {tool: report[name] for tool, report in reports.items()} for name in SAMPLES}
    return store.build_result(rows, "ruff", "flake8-async", "Celery", "gevent")


def write_project(directory: Path) -> Path:
    """Write a module for each sample and the page's linter settings. Return the project's root."""
    project, site_directory = directory / "project", directory / "site-packages"
    tasks_source = _TASKS_TEMPLATE.format(
        site_directory=str(site_directory), modules=", ".join(SAMPLES)
    )
    files = {"tasks.py": tasks_source, **_LINTER_SETTINGS}
    for name, sample in SAMPLES.items():
        files[f"{name}.py"] = _SAMPLE_HEADER + textwrap.indent(sample["code"], "    ")
    write_files(project, files)
    write_files(site_directory, {"vendor.py": _VENDOR_SOURCE})
    return project


def run_static_tools(project: Path) -> dict[str, dict[str, list[str]]]:
    """Return, for each static tool, the rules that it reports in each sample."""
    ruff = [sys.executable, "-m", "ruff", "check", "--no-cache", "--output-format=concise"]
    flake8 = [sys.executable, "-m", "flake8", "--jobs=1"]
    ruff_rules = tomllib.loads(_LINTER_SETTINGS["pyproject.toml"])["tool"]["ruff"]["lint"]
    return {
        "grep": _run_tool(GREP_COMMAND, project, {"except:": "match"}),
        "ruff": _run_tool(ruff, project, {rule: rule for rule in ruff_rules["extend-select"]}),
        "flake8-async": _run_tool(
            flake8, project, {rule: rule for rule in ("ASYNC103", "ASYNC104")}
        ),
    }


def _run_tool(command: list[str], project: Path, labels: dict[str, str]) -> dict[str, list[str]]:
    """Return, for each sample, the values of `labels` whose keys occur in the output for it."""
    process = subprocess.run(command, cwd=project, capture_output=True, text=True)
    if not process.stdout:
        raise LabError(f"`{' '.join(command)}` reported nothing: {process.stderr}")
    reports = [line.removeprefix("./").partition(".py:") for line in process.stdout.splitlines()]
    return {
        name: [
            label
            for text, label in labels.items()
            if any(module == name and text in message for module, _, message in reports)
        ]
        for name in SAMPLES
    }


def find_swallowing_functions(project: Path) -> dict[str, list[str]]:
    """Run each sample, and return the functions that its `timeout-swallowed` findings name."""
    task_ids = {}
    with workers.create_session("gevent", "prefork", file=project / "tasks.py") as session:
        for name, sample in SAMPLES.items():
            is_soft = sample.get("soft")
            queue, option = ("prefork", "soft_time_limit") if is_soft else ("gevent", "time_limit")
            signature = session.task("run_sample").s(name)
            task_ids[name] = signature.apply_async(queue=queue, **{option: _LIMIT_SECONDS}).id
    findings = [item for item in session.report.findings if item.kind == "timeout-swallowed"]
    return {
        name: [finding.function for finding in findings if finding.task.id == task_id]
        for name, task_id in task_ids.items()
    }


def render_table() -> str:
    rows = store.load_rows("swallowed_timeouts")
    tools = list(next(iter(rows.values())))
    totals = (sum(bool(rows[name][tool]) for name in FAULTY_SAMPLE_NAMES) for tool in tools)
    table = markdown.format_table(
        ["The handler", *tools],
        [
            *(_format_row(name, rows[name]) for name in FAULTY_SAMPLE_NAMES),
            [f"**Found, of {len(FAULTY_SAMPLE_NAMES)}**", *(f"**{total}**" for total in totals)],
            *(_format_row(name, rows[name]) for name in SAMPLES if name not in FAULTY_SAMPLE_NAMES),
        ],
    )
    method = (
        f"Each sample waits past a {_LIMIT_SECONDS} s hard limit on gevent; the soft limit is on "
        "prefork. The linters have the settings below."
    )
    return table + markdown.format_caption("swallowed_timeouts", method)


def _format_row(name: str, rules_by_tool: dict[str, list[str]]) -> list[str]:
    sample = SAMPLES[name]
    hit, miss = ("false alarm", "quiet") if sample.get("correct") else ("**found**", "missed")
    return [sample["title"], *(hit if rules else miss for rules in rules_by_tool.values())]


def render_samples() -> str:
    blocks = "\n\n".join(
        f"{sample['title']}\n\n```python\n{sample['code']}```" for sample in SAMPLES.values()
    )
    return '??? example "The code of each sample"\n\n' + textwrap.indent(blocks, "    ")


def render_settings() -> str:
    return "\n\n".join(
        f'```{"toml" if name.endswith(".toml") else "ini"} title="{name}"\n{text}```'
        for name, text in _LINTER_SETTINGS.items()
    )
