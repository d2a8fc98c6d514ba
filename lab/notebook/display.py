"""Display installed source code, and small tables of measurements."""

import inspect
import pkgutil
import textwrap
from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any

from lab.errors import LabError
from lab.rendering import formatting, tables


class RichOutput:
    """Text that a notebook displays in a richer form."""

    def __init__(self, text: str, mime_type: str, content: str) -> None:
        self.text, self._bundle = text, {mime_type: content}

    def __repr__(self) -> str:
        return self.text

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return self._bundle


def source(name: str, *, start: str = "", end: str = "") -> RichOutput:
    """Show source code as it is installed.

    Args:
        name: A function or class, such as `"celery.concurrency.gevent:apply_timeout"`.
        start: Begin at the first line that contains this text.
        end: Stop at the first line, from there on, that contains this text.
    """
    try:
        definition = inspect.unwrap(_resolve_name(name))
        lines, first_line = inspect.getsourcelines(definition)
    except (ImportError, AttributeError, ValueError, OSError, TypeError) as error:
        raise LabError(f"Cannot show the source of {name}: {error}") from None
    start_index = _find_line(start, lines, 0, name)
    end_index = _find_line(end, lines, start_index, name) + 1 if end else len(lines)
    file = formatting.format_path(inspect.getfile(definition))
    location = f"# {file}, line {max(first_line, 1) + start_index}"
    code = f"{location}\n{textwrap.dedent(''.join(lines[start_index:end_index])).rstrip()}"
    return RichOutput(code, "text/markdown", f"````python\n{code}\n````")


def _resolve_name(name: str) -> Any:
    """Resolve `module:attribute`. The module may be one that a package exports, as `lab.guard`."""
    module_name, _, attribute_path = name.partition(":")
    module = pkgutil.resolve_name(module_name)
    return attrgetter(attribute_path)(module) if attribute_path else module


def _find_line(text: str, lines: list[str], start_index: int, name: str) -> int:
    for index in range(start_index, len(lines)):
        if text in lines[index]:
            return index
    raise LabError(f"The installed {name} has no line with {text!r}.")


def table(rows: Sequence[Mapping[str, Any]]) -> RichOutput:
    """Show measurements as a table. Each row maps a heading to a value."""
    if not rows:
        raise LabError("A table needs at least one row.")
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    cells = [[_format_cell(row.get(heading, "")) for heading in headings] for row in rows]
    html = f'<div class="lab-table">{tables.render_html_table(headings, cells)}</div>'
    return RichOutput(tables.format_table([headings, *cells]), "text/html", html)


def _format_cell(value: Any) -> str:
    return f"{value:,.2f}" if isinstance(value, float) else str(value)
