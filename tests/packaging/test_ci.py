"""The workflow and the scripts that CI runs."""

import sys

import pytest
import yaml

from tools.harness import ROOT
from tools.harness.environments import get_program, run_command

pytestmark = pytest.mark.slow


def run_actionlint(workflow):
    return run_command(
        *(get_program("actionlint"), "-shellcheck", get_program("shellcheck")),
        *("-config-file", ROOT / ".github" / "actionlint.yaml", "-"),
        input=workflow,
        check=False,
    )


def test_actionlint_accepts_the_workflow_and_rejects_a_typo():
    workflow = (ROOT / ".github" / "workflows" / "ci.yml").read_text()
    process = run_actionlint(workflow)
    assert process.returncode == 0, process.stdout + process.stderr
    misspelled_workflow = workflow.replace("github.repository", "github.repositry")
    assert "repositry" in run_actionlint(misspelled_workflow).stdout


def test_a_job_that_can_write_runs_only_after_the_checks():
    jobs = yaml.safe_load((ROOT / ".github" / "workflows" / "ci.yml").read_text())["jobs"]
    writing_jobs = [job for job in jobs.values() if "write" in job.get("permissions", {}).values()]
    assert writing_jobs
    for job in writing_jobs:
        assert {"run": ".ci/run"} in jobs[job["needs"]]["steps"]


@pytest.mark.parametrize("script", [".ci/run", ".binder/postBuild"])
def test_shellcheck_accepts_the_script(script):
    process = run_command(get_program("shellcheck"), ROOT / script, check=False)
    assert process.returncode == 0, process.stdout


@pytest.mark.parametrize("target", ["demo", "lab", "test", "site", "lint"])
def test_only_lint_needs_node(target):
    process = run_command("make", "--dry-run", "--always-make", target, cwd=ROOT)
    assert ("npm " in process.stdout) == (target == "lint")


def test_micromamba_is_installed_without_a_conda_client_on_path(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("RATTLER_CACHE_DIR", str(tmp_path / "cache"))
    run_command(sys.executable, ROOT / ".ci" / "install_micromamba.py", tmp_path / "prefix")
    process = run_command(tmp_path / "prefix" / "bin" / "micromamba", "create", "--help")
    assert "--override-channels" in process.stdout
