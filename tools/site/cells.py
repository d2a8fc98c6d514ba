"""Render one notebook cell for the site, from the HTML that notebook.html.j2 gives it."""

import ast
from typing import Any

from bs4 import Tag
from mkdocs.exceptions import PluginError
lazy from nbconvert.filters import ansi2html

from lab.rendering.replay import MIME_TYPE as REPLAY_MIME_TYPE
from lab.rendering.timeline import METADATA_KEY
from tools.site import folds
from tools.site.page_context import PageContext


def render_cell(
    cell: dict[str, Any], cell_element: Tag, context: PageContext, group: str = ""
) -> str:
    """Return the HTML of `cell`. `group` names the last cell of questions, up to this one."""
    source_element, *output_elements = cell_element.find_all("div", recursive=False)
    if cell["cell_type"] != "code":
        return source_element.decode_contents()
    outputs = "".join(
        _render_output(output, element, context)
        for output, element in zip(cell["outputs"], output_elements, strict=True)
    )
    if has_only_predictions(cell["source"]):
        attributes = f'class="lab-predictions" data-group="{group}" data-search-exclude'
        return f"<div {attributes}>{outputs}</div>"
    code = str(source_element.find(class_="highlight-ipynb"))
    outputs = outputs and f'<div class="lab-outputs" data-search-exclude>{outputs}</div>'
    if 'class="lab-answer"' in outputs:
        return code + folds.render_fold(group, outputs)
    if cell["source"].startswith("%%tasks"):
        return code + outputs
    return f'<div class="lab-cell-code">{code}{outputs}</div>'


def has_only_predictions(source: str) -> bool:
    """Return whether every statement in `source` is a call of `lab.predict`, assigned or not."""
    try:
        statements = ast.parse(source).body
    except SyntaxError:  # The cell uses an IPython magic.
        return False
    return bool(statements) and all(
        isinstance(statement, ast.Expr | ast.Assign)
        and isinstance(statement.value, ast.Call)
        and ast.unparse(statement.value.func) == "lab.predict"
        for statement in statements
    )


def _render_output(output: dict[str, Any], output_element: Tag, context: PageContext) -> str:
    match output:
        case {"output_type": "stream", "text": text}:
            return _render_text(text)
        case {"output_type": "error", "traceback": lines}:
            return _render_text("\n".join(lines))
        case {"data": {"image/svg+xml": svg}} if METADATA_KEY in output["metadata"]:
            metadata = output["metadata"][METADATA_KEY]
            picture = context.render_picture(svg, metadata["narrow"], metadata["alt"])
            replay_data = output["data"].get(REPLAY_MIME_TYPE)
            return context.render_replay_mount(replay_data, picture) if replay_data else picture
        case {"data": {"text/html": html}}:
            return str(html)
        case {"data": {"text/markdown": _}}:
            return output_element.decode_contents()
        case {"data": {"text/plain": text, **other_formats}} if not other_formats:
            return _render_text(text)
    mime_types = ", ".join(output["data"])
    raise PluginError(
        f"{context.page.file.src_uri}: cannot render an output of type {mime_types}. "
        "The site supports text, HTML, Markdown and the lab's timelines and charts."
    )


def _render_text(text: str) -> str:
    return f'<div class="lab-printed"><pre>{ansi2html(text)}</pre></div>'
