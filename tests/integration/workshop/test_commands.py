import json
from pathlib import Path

import pytest

from lab.runner.runtime import get_runtime
from lab.workshop.catalog import find_exercise
from lab.workshop.checking.checker import check_exercise
from tests.unit.workshop.workspaces import run_command


def run_failing_check(exercise):
    """Return the command's JSON entry for `exercise`, and the claims that were missed."""
    output = run_command("check", exercise.name, "--json", expected_status=1)
    (entry,) = json.loads(output)["exercises"]
    return entry, [item["claim"] for item in entry["expectations"] if item["status"] == "missed"]


def test_check_runs_a_file_with_a_bom_and_crlf_line_endings(workspace):
    exercise = find_exercise("account_export")  # Load cannot excuse its starter's miss.
    content = f"# café\n{exercise.starter}".replace("\n", "\r\n").encode("utf-8-sig")
    workspace.write_file(exercise.file, content)
    entry, missed_claims = run_failing_check(exercise)
    assert "The lock is released after a timeout" in missed_claims
    assert entry["task_seconds"] > 0.4
    assert "slow ledger" in Path(entry["timeline"]).read_text()
    assert workspace.read_progress(exercise).verdict == "failed"


@pytest.mark.slow
def test_redelivery_works_on_a_shared_server_and_leaves_no_keys(workspace, monkeypatch):
    exercise, server = find_exercise("card_charge"), get_runtime().get_redis_server(private=True)
    server.check_health()
    monkeypatch.setenv("LAB_REDIS_URL", server.get_celery_url())
    workspace.write_file(exercise.file, exercise.solution.encode())
    original_keys = set(server.client.keys())
    result = check_exercise(workspace, exercise)
    assert result.first_miss is None
    assert [len(task.starts) for task in result.outcome.tasks] == [1, 1, 2, 2]
    assert set(server.client.keys()) <= original_keys


def test_unreachable_server_is_an_error_and_not_a_verdict(workspace, tmp_path, monkeypatch):
    monkeypatch.setenv("LAB_REDIS_URL", f"redis+socket://{tmp_path}/missing.sock")
    output = run_command("check", "9", "--json", expected_status=2)
    assert output.startswith("celery-lab: ")
    assert "LAB_REDIS_URL" in output
    assert not (workspace.path / ".progress").exists()
