"""The reference for `%%tasks`."""

import inspect

from lab.notebook.magic import define_tasks


def render_reference() -> str:
    return inspect.getdoc(define_tasks) or ""
