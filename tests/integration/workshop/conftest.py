import pytest

from lab.workshop.checking import context
from tests.unit.workshop.conftest import workspace

__all__ = ["workspace"]


@pytest.fixture(autouse=True)
def long_run_timeout(monkeypatch):
    """A CPU-bound program must not be cut off because it has only a share of a core."""
    monkeypatch.setattr(context, "MAX_RUN_SECONDS", 60)
