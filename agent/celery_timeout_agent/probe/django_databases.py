"""Give Django the calling test's settings, and block every database but that test's own.

The `celery_lab` fixture writes a `TestState` to a directory. `isolation` calls `install` in the
worker and in its Python subprocesses, and Django is patched when it is imported.
"""

import functools
import os
import pickle
import sys
import time
from typing import Any, NamedTuple

from .import_hooks import patch_on_import

DIRECTORY_VARIABLE = "LAB_TEST_STATE_DIRECTORY"
STATE_FILE = "state.pickle"
REFUSALS_FILE = "refusals.txt"
# No server or file has this name, so code that reads DATABASES and connects by itself fails too.
_BLOCKED_NAME = "/dev/null/blocked-by-celery-lab"
_NO_TEST_DATABASE = (
    "pytest-django has not set up a test database for it. Install pytest-django, set "
    "DJANGO_SETTINGS_MODULE in pytest's configuration, and mark the test with "
    "@pytest.mark.django_db(transaction=True)."
)


class TestState(NamedTuple):
    """Django's state in the test process. It is pickled as a plain tuple."""

    settings: dict[str, bytes]  # Each value is pickled.
    explicit_names: set[str]
    deleted_names: set[str]
    databases: dict[str, dict[str, Any]]  # The aliases that the worker may use.
    refusal_reasons: dict[str, str]  # Why it may not use each other alias.


def install(directory: str) -> None:
    """Apply the test's state in `directory` to this process."""
    sys.path.append(directory)  # It may hold the settings module.
    patch_on_import(
        {
            "django.conf": lambda module: _patch_settings(module.Settings, _load_state(directory)),
            "django.db.backends.base.base": lambda module: _patch_connect(
                module.BaseDatabaseWrapper, directory
            ),
        }
    )


@functools.lru_cache
def _load_state(directory: str) -> TestState:
    with open(os.path.join(directory, STATE_FILE), "rb") as file:
        return TestState(*pickle.load(file))


def _patch_settings(settings_class: Any, state: TestState) -> None:
    load_settings = settings_class.__init__

    def load_and_override(settings: Any, module_name: str) -> None:
        load_settings(settings, module_name)
        for name, pickled_value in state.settings.items():
            try:
                setattr(settings, name, pickle.loads(pickled_value))
            except Exception as error:
                raise RuntimeError(
                    f"Cannot load the test's value of settings.{name} in the worker: {error!r}. "
                    "Use plain data, or an object from a module that the worker can import."
                ) from None
        for name in state.deleted_names:
            vars(settings).pop(name, None)
        settings._explicit_settings |= state.explicit_names
        if "TIME_ZONE" in state.settings and settings.TIME_ZONE:
            os.environ["TZ"] = settings.TIME_ZONE
            time.tzset()
        settings.DATABASES = _select_databases(settings.DATABASES, state)

    settings_class.__init__ = load_and_override


def _select_databases(databases: dict[str, Any], state: TestState) -> dict[str, Any]:
    for alias, database in databases.items():
        # Without pytest-django, a database is for tests only if the settings say so.
        if alias not in state.refusal_reasons and is_declared_test_database(database):
            state.databases.setdefault(alias, database)
    blocked = {
        alias: {**databases.get(alias, {}), "NAME": _BLOCKED_NAME}
        for alias in [*databases, *state.refusal_reasons]
    }
    return blocked | {alias: dict(database) for alias, database in state.databases.items()}


def is_declared_test_database(database: dict[str, Any]) -> bool:
    """Whether an entry of DATABASES has the same `NAME` as its `TEST["NAME"]`."""
    test_name = database.get("TEST", {}).get("NAME")
    return bool(test_name) and str(test_name) == str(database.get("NAME"))


def _patch_connect(wrapper_class: Any, directory: str) -> None:
    connect, state = wrapper_class.connect, _load_state(directory)

    def connect_to_test_database(wrapper: Any) -> None:
        test_names = [database["NAME"] for database in state.databases.values()]
        if wrapper.settings_dict["NAME"] not in test_names:
            reason = state.refusal_reasons.get(wrapper.alias, _NO_TEST_DATABASE)
            message = f"The worker may not use the database {wrapper.alias!r}: {reason}"
            # The fixture reads this file, so a task that catches the error cannot hide it.
            with open(os.path.join(directory, REFUSALS_FILE), "a", encoding="utf-8") as file:
                file.write(f"{message}\n")
            raise RuntimeError(message)
        connect(wrapper)

    wrapper_class.connect = connect_to_test_database
