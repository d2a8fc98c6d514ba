"""A notebook's code cells: their fingerprints, and the names that they define and use."""

import ast
import functools
import hashlib
import re
import symtable
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import msgspec
lazy from IPython.core.inputtransformer2 import TransformerManager

from lab.notebook.cell_parser import find_global_references

# Jupyter Server sets it for each kernel.
NOTEBOOK_PATH_VARIABLE = "JPY_SESSION_NAME"
_FILE_NAME = re.compile(r"\w+\.py\b")
_IMPORTED_MODULE = re.compile(r"^(?:from|import) (\w+)", re.MULTILINE)


class CellAnalysis(NamedTuple):
    # A hash of the code that ignores comments and formatting.
    fingerprint: str
    # Without imported names, which many cells bind to the same object. A file that a cell writes
    # or mentions counts as a name, such as `tasks.py`.
    defined_names: frozenset[str]
    free_names: frozenset[str]


class CodeCell(NamedTuple):
    source: str
    # None if the front end sends no cell id.
    id: str | None = None

    @property
    def analysis(self) -> CellAnalysis:
        return _analyze_source(self.source)


class _SavedCell(msgspec.Struct):
    cell_type: str
    source: str | list[str]
    id: str | None = None


class _SavedNotebook(msgspec.Struct):
    cells: list[_SavedCell]


def parse_code_cells(notebook_json: bytes) -> list[CodeCell]:
    """Return the code cells of a saved notebook, without decoding its outputs."""
    cells = msgspec.json.decode(notebook_json, type=_SavedNotebook).cells
    return [CodeCell("".join(cell.source), cell.id) for cell in cells if cell.cell_type == "code"]


def read_code_cells(file: Path) -> list[CodeCell]:
    return parse_code_cells(file.read_bytes())


def find_definitions(cells: Iterable[CodeCell]) -> dict[str, CellAnalysis]:
    """Return the last of `cells` that defines each name."""
    return {name: cell.analysis for cell in cells for name in cell.analysis.defined_names}


def compute_hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]


@functools.cache
def _analyze_source(source: str) -> CellAnalysis:
    first_line, _, body = source.lstrip().partition("\n")
    if first_line.startswith("%%writefile"):
        return CellAnalysis(
            _analyze_source(body).fingerprint,
            frozenset(_FILE_NAME.findall(first_line)),
            frozenset(f"{module}.py" for module in _IMPORTED_MODULE.findall(body)),
        )
    code = TransformerManager().transform_cell(body if first_line.strip() == "%%tasks" else source)
    try:
        with warnings.catch_warnings(action="ignore"):
            tree, table = ast.parse(code), symtable.symtable(code, "<cell>", "exec")
    except SyntaxError:
        return CellAnalysis(compute_hash(source), frozenset(), frozenset())
    symbols = table.get_symbols()
    bound_names = {
        symbol.get_name() for symbol in symbols if symbol.is_assigned() or symbol.is_imported()
    }
    defined_names = {
        symbol.get_name()
        for symbol in symbols
        if symbol.is_assigned() and not symbol.is_comp_iter()
    }
    normalized_code = ast.unparse(tree)
    free_names = set(find_global_references(table)) - bound_names
    file_names = _FILE_NAME.findall(normalized_code)
    (defined_names if ".write_text(" in normalized_code else free_names).update(file_names)
    return CellAnalysis(
        compute_hash(normalized_code), frozenset(defined_names), frozenset(free_names)
    )
