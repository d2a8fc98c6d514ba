import pytest

from celery_timeout_agent.guard import registry
from tests.unit.guard.simulation import Simulation


@pytest.fixture
def simulation(monkeypatch):
    yield Simulation(monkeypatch)
    registry.clear_executions()
