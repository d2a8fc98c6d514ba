"""The `celery_lab` fixture."""

import pytest

from .testing import django_state
from .testing.client import CLIENT_CLASS_KEY, CeleryLab

_DEVELOPMENT_NAMES_KEY = pytest.StashKey[set[str] | None]()


def pytest_collection_finish(session: pytest.Session) -> None:
    # No fixture has run yet, so Django has not replaced these with the test databases' names.
    session.config.stash[_DEVELOPMENT_NAMES_KEY] = django_state.list_database_names()


@pytest.fixture
def celery_lab(pytestconfig: pytest.Config) -> CeleryLab:
    """Run Celery tasks on real workers: `celery_lab.assert_stops(task, within=1.5)`."""
    client_class = pytestconfig.stash.get(CLIENT_CLASS_KEY, CeleryLab)
    import_roots = list(map(str, pytestconfig.getini("pythonpath")))
    return client_class(import_roots, pytestconfig.stash.get(_DEVELOPMENT_NAMES_KEY, None))
