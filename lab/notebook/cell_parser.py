"""Find the names and tasks that a `%%tasks` cell defines, without running it."""

import ast
import re
import symtable
import warnings
from collections.abc import Iterator
from dataclasses import dataclass

from lab.errors import LabError

_TASK_FACTORIES = {"task", "shared_task", "register_task"}
# These find definitions in source that does not parse.
_DEFINITION = re.compile(r"(?m)^(?:async +)?(?:def|class) +(\w+)|^(\w+) *(?::.*)?=(?!=)")
_TASK_DEFINITION = re.compile(r"(?ms)^[ \t]*@[\w.]*task\b.*?^[ \t]*\w+ +(\w+) *[(:]")


@dataclass(eq=False)
class ParsedCell:
    file: str
    source: str
    defined_names: set[str]
    # The global names that it uses and does not define.
    free_names: set[str]
    task_names: list[str]
    # Why the cell cannot be loaded, if it cannot. Its names are then an estimate.
    failure: str | None = None


def parse_cell(file: str, source: str) -> ParsedCell:
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(source, file, "exec", dont_inherit=True)
            tree, table = ast.parse(source), symtable.symtable(source, file, "exec")
    except SyntaxError as error:
        text = source.split("\n")[(error.lineno or 1) - 1].strip()
        raise LabError(f"SyntaxError on line {error.lineno}: {error.msg}\n    {text}") from None
    defined_names = {
        symbol.get_name()
        for symbol in table.get_symbols()
        if symbol.is_assigned() or symbol.is_imported()
    }
    if not defined_names:
        raise LabError(
            "This cell defines nothing, so no worker would load it. Put settings in the cell "
            "with the tasks, or pass config={...} to the run."
        )
    free_names = set(find_global_references(table)) - defined_names
    return ParsedCell(file, source, defined_names, free_names, list(_find_task_names(tree)))


def scan_failed_cell(file: str, source: str, failure: str) -> ParsedCell:
    """Return the names and tasks that `source`, which need not parse, appears to define."""
    task_names = _TASK_DEFINITION.findall(source)
    names = {match[1] or match[2] for match in _DEFINITION.finditer(source)}
    return ParsedCell(file, source, names | set(task_names), set(), task_names, failure)


def find_global_references(table: symtable.SymbolTable) -> Iterator[str]:
    for symbol in table.get_symbols():
        if symbol.is_referenced() and symbol.is_global():
            yield symbol.get_name()
    for child in table.get_children():
        yield from find_global_references(child)


def _find_task_names(tree: ast.Module) -> Iterator[str]:
    for node in tree.body:
        if isinstance(node, ast.FunctionDef) and any(map(is_task_factory, node.decorator_list)):
            yield node.name
        elif isinstance(node, ast.Assign) and is_task_factory(node.value):
            yield from (target.id for target in node.targets if isinstance(target, ast.Name))


def is_task_factory(node: ast.expr) -> bool:
    while isinstance(node, ast.Call):
        node = node.func
    return (getattr(node, "attr", None) or getattr(node, "id", None)) in _TASK_FACTORIES
