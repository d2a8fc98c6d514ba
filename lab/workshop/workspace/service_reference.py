"""Markdown reference for ``lab.workshop.services``, generated from its docstrings."""

import inspect
from collections.abc import Callable

from lab.workshop import services


def render_service_reference() -> str:
    """Return the module's description and a table of its public functions."""
    rows = [
        f"| `{name}({_format_parameters(function)})` | {_flatten_docstring(function)} |"
        for name, function in vars(services).items()
        if name in services.__all__ and inspect.isfunction(function)
    ]
    header = ["| Call | What it does |", "|---|---|"]
    return "\n".join([_flatten_docstring(services), "", *header, *rows])


def _format_parameters(function: Callable[..., object]) -> str:
    parameters = inspect.signature(function).parameters.values()
    return ", ".join(str(parameter.replace(annotation=parameter.empty)) for parameter in parameters)


def _flatten_docstring(documented: object) -> str:
    return " ".join((documented.__doc__ or "").split())
