import pytest

from tests.unit.workshop.workspaces import create_workspace


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    """A new workspace, which is also the current directory."""
    workspace = create_workspace(tmp_path)
    monkeypatch.chdir(workspace.path)
    return workspace
