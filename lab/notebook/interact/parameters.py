"""Read a task's parameters from its source, without importing it."""

import ast
import warnings
from contextlib import suppress
from pathlib import Path

from lab.notebook.cell_parser import is_task_factory
from lab.runner.targets import Target


def find_parameters(target: Target) -> dict[str, tuple[str | None, bool]] | None:
    """Return each parameter's default as source text, and whether it is keyword-only.

    Return None if the signature is unknown, or has `*args`, `**kwargs` or `/`.
    """
    function = _find_function(target)
    # Another decorator may change the signature.
    if function is None or [*map(is_task_factory, function.decorator_list)] != [True]:
        return None
    arguments = function.args
    if arguments.vararg or arguments.kwarg or arguments.posonlyargs:
        return None
    defaults = [None] * (len(arguments.args) - len(arguments.defaults)) + [*arguments.defaults]
    pairs = [
        *zip(arguments.args, defaults, strict=True),
        *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True),
    ]
    is_bound = any(
        keyword.arg == "bind" and ast.unparse(keyword.value) == "True"
        for keyword in getattr(function.decorator_list[0], "keywords", ())
    )
    return {
        argument.arg: (ast.unparse(default) if default else None, argument in arguments.kwonlyargs)
        for argument, default in pairs[is_bound:]
    }


def _find_function(target: Target) -> ast.FunctionDef | None:
    program = target.program
    # The worker reports a file that cannot be read or parsed.
    with suppress(OSError, SyntaxError), warnings.catch_warnings(action="ignore"):
        if program["kind"] == "cells":
            name = target.task_name
            cells = (cell for cell in program["cells"] if name not in cell["superseded"])
            trees = [ast.parse(cell["source"]) for cell in cells]
        elif program["kind"] == "file":
            name, trees = program["task"], [ast.parse(Path(program["location"]).read_bytes())]
        else:
            return None
        for node in reversed([node for tree in trees for node in tree.body]):
            if isinstance(node, ast.FunctionDef) and node.name == name:
                return node
    return None
