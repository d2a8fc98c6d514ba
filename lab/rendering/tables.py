"""Tables as aligned text and as HTML."""

from collections.abc import Sequence
from html import escape

from lab.rendering.formatting import escape_unprintable


def format_table(rows: Sequence[Sequence[str]]) -> str:
    """Align `rows` in columns. The first row holds the headings."""
    cells = [[escape_unprintable(cell).replace("\n", "\\n") for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in cells)


def escape_html(text: str) -> str:
    """Escape `text` for a page. Each dollar sign gets its own element, so MathJax ignores it."""
    return escape(escape_unprintable(text)).replace("$", "<span>$</span>")


def render_html_table(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    header = _render_row("th", headings)
    body = "".join(_render_row("td", row) for row in rows)
    return f"<table><thead>{header}</thead><tbody>{body}</tbody></table>"


def _render_row(tag: str, cells: Sequence[object]) -> str:
    elements = (
        f'<{tag} style="text-align:left">{escape_html(str(cell))}</{tag}>' for cell in cells
    )
    return f"<tr>{''.join(elements)}</tr>"
