import json

import pytest
from click.testing import CliRunner

from lab.cli.main import command_group


@pytest.fixture
def run_in_process(tmp_path, monkeypatch):
    """Call `celery-lab run --json` on this process's warm servers. The result gains `runs`."""

    def invoke_run(*arguments, cwd=tmp_path):
        monkeypatch.chdir(cwd)
        result = CliRunner().invoke(
            command_group, ["run", *arguments, "--json"], catch_exceptions=False
        )
        assert result.stdout, result.stderr
        result.runs = json.loads(result.stdout)["runs"]
        return result

    return invoke_run
