"""Import the tasks that a worker is to run, and find their app."""

import importlib
import importlib.machinery
import importlib.util
import linecache
import os
import re
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

import celery
from celery.app.utils import find_app

from .. import task_helpers
from ..protocol import Cell, ModuleProgram, Program

Namespace = dict[str, Any]
_HELPERS = {name: getattr(task_helpers, name) for name in ("burn", "effect", "page_url", "scratch")}


def install_lab_module(lab_directory: str) -> None:
    """Provide the names that tasks import from `lab`, whose initializer needs Python 3.15."""

    def import_guard(name: str) -> ModuleType:
        if name != "guard":
            raise AttributeError(f"module 'lab' has no attribute {name!r} in a worker")
        return importlib.import_module("..guard", __package__)

    module = sys.modules["lab"] = ModuleType("lab")
    vars(module).update(_HELPERS, __path__=[lab_directory], __getattr__=import_guard)


def load_program(program: Program) -> tuple[Any, Namespace]:
    """Return the app, and the namespace in which to look up the target's name."""
    if program["kind"] == "cells":
        return _load_cells(program["cells"])
    file = program["location"] if program["kind"] == "file" else None
    module_name = _add_to_import_path(Path(file)) if file else program["location"]
    app = _load_project_app(module_name, file, program)
    namespace = vars(_import_module(module_name, file))
    target = namespace.get(program["task"] or "")
    if app is None and isinstance(target, celery.Task):
        app = target.app
    apps = [value for value in namespace.values() if isinstance(value, celery.Celery)]
    return app or (apps[0] if apps else celery.current_app._get_current_object()), namespace


def _load_cells(cells: list[Cell]) -> tuple[Any, Namespace]:
    app = celery.Celery("tasks")
    namespaces: dict[str, Namespace] = {}
    for cell in cells:
        file, source = cell["file"], cell["source"]
        linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
        namespace = namespaces[file] = {"__name__": "tasks", "app": app, **_HELPERS}
        _import_cell_names(cell, namespaces)
        # For a name that is already registered, Celery returns the older task.
        app.gen_task_name = lambda name, module, cell=cell: (
            f"tasks.{name}.earlier" if name in cell["superseded"] else f"tasks.{name}"
        )
        exec(compile(source, file, "exec", dont_inherit=True), namespace)
        app = namespace["app"]
        app.finalize()
    module = sys.modules["tasks"] = ModuleType("tasks")
    for cell in cells:
        _import_cell_names(cell, namespaces)  # Again, for cells that import from each other.
        items = namespaces[cell["file"]].items()
        vars(module).update(item for item in items if item[0] not in cell["superseded"])
    return app, vars(module)


def _import_cell_names(cell: Cell, namespaces: dict[str, Namespace]) -> None:
    for name, source_file in cell["imports"].items():
        if name in namespaces.get(source_file, ()):
            namespaces[cell["file"]][name] = namespaces[source_file][name]


def _add_to_import_path(file: Path) -> str:
    """Add the root of `file`'s package to `sys.path`, and return its module name."""
    root = file.parent
    while (root / "__init__.py").exists():
        root = root.parent
    if root == file.parent and re.search(rb"(?m)^\s*from\s+\.", file.read_bytes()):
        # A relative import without __init__.py: a namespace package.
        root = Path.cwd() if Path.cwd() in root.parents else root.parent
    sys.path.insert(0, str(root))
    parts = file.relative_to(root).with_suffix("").parts
    return ".".join(part for part in parts if part != "__init__")


def _import_module(name: str, file: str | None) -> ModuleType:
    if file and "." not in name:
        # By path, because the standard library would shadow a file such as queue.py.
        existing = sys.modules.get(name)
        if existing is None or getattr(existing, "__file__", None) != file:
            return _import_file(name if existing is None else f"{name}_", file)
    elif file and "." in Path(file).stem:
        return _import_file(Path(file).stem.replace(".", "_"), file)
    return importlib.import_module(name)


def _import_file(name: str, file: str) -> ModuleType:
    loader = importlib.machinery.SourceFileLoader(name, file)
    spec = importlib.util.spec_from_file_location(name, file, loader=loader)  # type: ignore[arg-type]
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


def _load_project_app(module_name: str, file: str | None, program: ModuleProgram) -> Any:
    """Import what `celery -A` would import first, so that a shared task finds its settings."""
    if program["app"]:
        app = find_app(program["app"])
        _set_up_django()
        return app
    _select_django_settings(Path(file).parent if file else Path.cwd())
    for name in filter(None, [os.environ.get("DJANGO_SETTINGS_MODULE"), module_name]):
        parts = name.split(".")[:-1]
        for package in (parts[:depth] for depth in range(1, len(parts) + 1)):
            if any(Path(entry, *package, "celery.py").is_file() for entry in sys.path):
                importlib.import_module(".".join([*package, "celery"]))
    _set_up_django()
    return None


def _select_django_settings(start_directory: Path) -> None:
    """Default `DJANGO_SETTINGS_MODULE` to the value in the nearest manage.py."""
    for directory in start_directory, *start_directory.parents:
        if (directory / "manage.py").is_file():
            pattern = rb"""DJANGO_SETTINGS_MODULE["']\s*[,\]]\s*=?\s*["']([\w.]+)"""
            match = re.search(pattern, (directory / "manage.py").read_bytes())
            if match:
                sys.path.insert(0, str(directory))
                os.environ.setdefault("DJANGO_SETTINGS_MODULE", match[1].decode())
            return


def _set_up_django() -> None:
    if os.environ.get("DJANGO_SETTINGS_MODULE") and importlib.util.find_spec("django"):
        importlib.import_module("django").setup()
