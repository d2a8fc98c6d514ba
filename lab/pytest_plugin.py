"""Load the agent's `celery_lab` fixture, and have it use the lab's own report and exception.

With another version of the agent, pytest still starts, and only the fixture fails.
"""

import sys
from collections.abc import Mapping
from typing import Any

import pytest

from lab.agent_version import check_agent_version, is_agent_compatible
from lab.errors import LabError

if is_agent_compatible():
    from celery_timeout_agent.testing import client

    # The agent's entry point has this name too, so pytest registers the module once.
    pytest_plugins = ["celery_timeout_agent.pytest_plugin"]

    class CeleryLab(client.CeleryLab):
        """Runs a task on a real worker in another process. The test process is never patched."""

        error_class = LabError

        def _find_command(self) -> list[str]:
            return [sys.executable, "-P", "-m", "lab"]

        def _build_report(self, document: Mapping[str, Any]) -> Any:
            # `lazy` would not defer this import: pytest reads every attribute of a plugin's module.
            from lab.report import Outcome, Report

            return Report(Outcome(run["record"]) for run in document["runs"])

    def pytest_configure(config: pytest.Config) -> None:
        config.stash[client.CLIENT_CLASS_KEY] = CeleryLab

else:

    @pytest.fixture
    def celery_lab() -> None:
        """Raise `LabError`, which names the version of the agent to install."""
        check_agent_version()
