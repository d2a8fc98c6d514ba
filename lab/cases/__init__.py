"""Reference tasks: ordinary Celery code, one case a file.

A file's docstring says what the case is, and the last task in it is the one that the lab sends.
These files are read here as text, and imported only by a worker.
"""

import ast
from pathlib import Path
from typing import NamedTuple

CORE = ("cpu-loop", "sleep", "except-exception", "bare-except", "soft-limit")
_DIRECTORY = Path(__file__).parent


class Case(NamedTuple):
    name: str
    file: Path
    summary: str
    task: str


def list_names() -> list[str]:
    """Return the core cases, then the others."""
    names = sorted(file.stem.replace("_", "-") for file in _DIRECTORY.glob("[!_]*.py"))
    return [*CORE, *(name for name in names if name not in CORE)]


def find_case(name: str) -> Case:
    file = _DIRECTORY / f"{name.replace('-', '_')}.py"
    tree = ast.parse(file.read_bytes())
    tasks = [
        node for node in tree.body if isinstance(node, ast.FunctionDef) and node.decorator_list
    ]
    return Case(name, file, (ast.get_docstring(tree) or "").partition("\n")[0], tasks[-1].name)
