"""Describe the calling test's Django settings and databases, for `probe.django_databases`."""

import datetime
import decimal
import importlib
import os
import pickle
import sys
from collections.abc import Collection
from pathlib import Path, PurePath
from typing import Any

from ..probe import django_databases
from .errors import FixtureError

_SETTINGS_VARIABLE = "DJANGO_SETTINGS_MODULE"
_EMPTY_SETTINGS_MODULE = "celery_lab_empty_settings"
# The worker runs no migrations, and --no-migrations sets a value that cannot be pickled.
_OMITTED_SETTINGS = {"DATABASES", "MIGRATION_MODULES", "SETTINGS_MODULE"}
_SCALAR_TYPES = (str, bytes, int, float, bool, type(None), decimal.Decimal, datetime.timedelta)
_MISSING = object()


def _get_settings() -> Any:
    """Return Django's innermost settings object, or None if this process has not loaded one."""
    settings = getattr(sys.modules.get("django.conf"), "settings", None)
    return settings._wrapped if settings is not None and settings.configured else None


def list_database_names() -> set[str] | None:
    """Return the `NAME` of each database, or None if Django's settings are not loaded."""
    settings = _get_settings()
    return settings and {str(database.get("NAME")) for database in settings.DATABASES.values()}


def find_import_roots() -> list[str]:
    """Return the `sys.path` entry of the settings module, which pytest-django may have added."""
    package = os.environ.get(_SETTINGS_VARIABLE, "").partition(".")[0]
    if (module := sys.modules.get(package)) is None:
        return []
    locations = getattr(module, "__path__", None) or [module.__file__]
    roots = [os.path.dirname(str(location)) for location in locations]
    return [root for root in roots if not root.endswith(("site-packages", "dist-packages"))]


def write_test_state(directory: Path, development_names: Collection[str] | None) -> dict[str, str]:
    """Write the state to `directory`, and return the environment variables for the workers.

    `development_names` is what `list_database_names` returned before any test ran.
    """
    state = django_databases.TestState({}, set(), set(), {}, {})
    # Celery runs Django's system checks, which may connect to every alias.
    environment = {django_databases.DIRECTORY_VARIABLE: str(directory), "CELERY_SKIP_CHECKS": "1"}
    if settings := _get_settings():
        _add_settings(state, settings)
        _add_databases(state, development_names)
        if _find_settings_module(settings) is None:  # The tests called settings.configure().
            (directory / f"{_EMPTY_SETTINGS_MODULE}.py").touch()
            environment[_SETTINGS_VARIABLE] = _EMPTY_SETTINGS_MODULE
    (directory / django_databases.STATE_FILE).write_bytes(_pickle_value("DATABASES", tuple(state)))
    return environment


def check_refusals(directory: Path) -> None:
    """Raise `FixtureError` if a worker or its subprocess was refused a database."""
    file = directory / django_databases.REFUSALS_FILE
    if file.exists():
        raise FixtureError("\n".join(dict.fromkeys(file.read_text("utf-8").splitlines())))


def _list_layers(settings: Any) -> list[Any]:
    """Return `settings` and the objects below it. Each `override_settings` adds one."""
    defaults = vars(settings).get("default_settings")
    return [settings, *(_list_layers(defaults) if defaults else [])]


def _find_settings_module(settings: Any) -> Any:
    return sys.modules.get(getattr(_list_layers(settings)[-1], "SETTINGS_MODULE", ""))


def _add_settings(state: django_databases.TestState, settings: Any) -> None:
    module = _find_settings_module(settings)
    global_settings = importlib.import_module("django.conf.global_settings")
    for name in set(filter(str.isupper, dir(settings))) - _OMITTED_SETTINGS:
        value = getattr(settings, name, _MISSING)
        original_value = getattr(module, name, getattr(global_settings, name, _MISSING))
        # Plain data is always sent, because a test may have modified it in place.
        if value is not _MISSING and (value is not original_value or _is_plain_data(value)):
            state.settings[name] = _pickle_value(name, value)
            if settings.is_overridden(name):
                state.explicit_names.add(name)
    for layer in _list_layers(settings):
        names = vars(layer).get("_deleted", ())
        state.deleted_names.update(name for name in names if not hasattr(settings, name))


def _is_plain_data(value: Any) -> bool:
    if type(value) is dict:
        return all(map(_is_plain_data, value.items()))
    if type(value) in (list, tuple, set, frozenset):
        return all(map(_is_plain_data, value))
    return type(value) in _SCALAR_TYPES or issubclass(type(value), PurePath)


def _pickle_value(name: str, value: Any) -> bytes:
    try:
        return pickle.dumps(value, protocol=5)
    except Exception as error:
        raise FixtureError(
            f"Cannot send the test's value of settings.{name} to the worker: {error}. "
            "Use plain data, or an object from a module that the worker can import."
        ) from None


def _add_databases(
    state: django_databases.TestState, development_names: Collection[str] | None
) -> None:
    connections = importlib.import_module("django.db").connections.all()
    for connection in connections:
        if reason := _find_refusal_reason(connection, connections, development_names):
            state.refusal_reasons[connection.alias] = reason
            continue
        database = state.databases[connection.alias] = dict(connection.settings_dict)
        if connection.vendor == "sqlite":  # A relative NAME depends on the current directory.
            database["NAME"] = connection.connection.execute("PRAGMA database_list").fetchone()[2]


def _find_refusal_reason(
    connection: Any, connections: list[Any], development_names: Collection[str] | None
) -> str | None:
    """Return why the worker may not use `connection`'s database, and the fix, or None."""
    alias, name = connection.alias, str(connection.settings_dict["NAME"])
    aliases = "" if alias == "default" else f", databases={['default', alias]}"
    mark = f"@pytest.mark.django_db(transaction=True{aliases})"
    is_development = development_names is None or name in development_names
    is_in_memory = connection.vendor == "sqlite" and connection.is_in_memory_db()
    is_declared = django_databases.is_declared_test_database(connection.settings_dict)
    if is_development and not is_declared and not is_in_memory:
        return (
            f"{name} is not a test database, because pytest-django has not created one for this "
            f"alias. Mark the test with {mark}."
        )
    reasons = []
    if not _has_access(connection):
        reasons.append(f"this test has no access to it. Mark the test with {mark}.")
    elif any(_is_in_transaction(other) for other in connections if _get_name(other) == name):
        reasons.append(
            "the test is inside a transaction, so the worker would not see its rows, and the "
            f"worker's rows would not be rolled back. Mark the test with {mark}, and call "
            "celery_lab outside any atomic() block."
        )
    if is_in_memory:
        primary_alias = connection.settings_dict["TEST"]["MIRROR"] or alias
        reasons.append(
            "it is an in-memory SQLite database, which no other process can open. In the "
            f'settings, give it a file: DATABASES["{primary_alias}"]["TEST"] = '
            f'{{"NAME": BASE_DIR / "test_{primary_alias}.sqlite3"}}.'
        )
    return " Also, ".join(reasons) or None


def _get_name(connection: Any) -> str:
    return str(connection.settings_dict["NAME"])


def _has_access(connection: Any) -> bool:
    try:
        connection.cursor().close()
    except (RuntimeError, AssertionError):  # From pytest-django, and from Django's test cases.
        return False
    return True


def _is_in_transaction(connection: Any) -> bool:
    is_open = connection.connection is not None
    return bool(connection.in_atomic_block or (is_open and not connection.autocommit))
