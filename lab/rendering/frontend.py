"""What the notebook's front end can display."""

import base64
from collections.abc import Mapping
from html import escape
from typing import Any

lazy from IPython.core.getipython import get_ipython
lazy from IPython.display import display

WIDGET_MIME_TYPE = "application/vnd.jupyter.widget-view+json"
# JupyterLab always prefers a bundle's widget view. Without its kernel, that view is an error
# message, and only then has the output node itself the class `jupyter-widgets`. These rules
# display the next output in its place.
_FAILED_WIDGET = ".jp-OutputArea-child:has(>.jp-OutputArea-output.jupyter-widgets)"
_FALLBACK_CSS = (
    f"{_FAILED_WIDGET}:has(+* .lab-fallback){{display:none}}"
    f"{_FAILED_WIDGET}+* .lab-fallback{{display:block!important}}"
    f".jp-OutputArea-child:has(.lab-fallback):not({_FAILED_WIDGET}+*){{display:none}}"
    "@media print{"
    ".jp-OutputArea-child:has(+* .lab-fallback){display:none}"
    ".jp-OutputArea-child:has(.lab-fallback),.lab-fallback{display:block!important}}"
)
# By cell id: the request that last displayed widgets in the cell, and those widgets.
_widgets_by_cell: dict[str, tuple[str, list[Any]]] = {}


def get_request() -> Mapping[str, Any]:
    """Return the Jupyter message that this thread is handling. It is empty outside a kernel."""
    return getattr(get_ipython(), "parent_header", None) or {}


def get_request_id() -> str:
    return str(get_request().get("header", {}).get("msg_id"))


def get_cell_id() -> str | None:
    """Return the id of the running cell, if the front end sends one."""
    return get_request().get("metadata", {}).get("cellId") or None


def is_interactive() -> bool:
    """Return whether a person sees this cell's output as it arrives.

    That is false in a terminal, under `%%capture`, and for nbclient and nbconvert, whose
    requests do not allow `input()`.
    """
    publisher = getattr(get_ipython(), "display_pub", None)
    allows_input = get_request().get("content", {}).get("allow_stdin")
    return bool(allows_input) and hasattr(publisher, "pub_socket")


def render_image_html(svg: str, description: str) -> str:
    """Return an `<img>` of `svg`. JupyterLab gives an image output no alt text."""
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"
    return f'<img src="{source}" alt="{escape(description)}" style="max-width:100%;height:auto">'


def display_widget(
    widget: Any, data: Mapping[str, Any], metadata: Mapping[str, Any], fallback_html: str
) -> None:
    """Display `widget` in one bundle with `data`, which front ends without widgets display.

    JupyterLab displays `fallback_html` in print, and once the widget's kernel is gone. The widget
    is closed when a later run of its cell displays another.
    """
    view = {"version_major": 2, "version_minor": 0, "model_id": widget.model_id}
    display({**data, WIDGET_MIME_TYPE: view}, metadata=dict(metadata), raw=True)
    html = f'<div class="lab-fallback" hidden><style>{_FALLBACK_CSS}</style>{fallback_html}</div>'
    display({"text/html": html}, raw=True)
    if cell_id := get_cell_id():
        request_id, widgets = _widgets_by_cell.get(cell_id, ("", []))
        while widgets and request_id != get_request_id():
            widgets.pop().close()
        _widgets_by_cell[cell_id] = get_request_id(), [*widgets, widget]
