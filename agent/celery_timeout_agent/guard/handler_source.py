"""Find, in the source, the statement that stopped a limit's exception."""

import ast
import functools
import linecache
from collections.abc import Iterator
from typing import NamedTuple

from .interrupts import LimitKind

_MATCHING_NAMES = {
    "hard": {"BaseException", "Timeout", "HardTimeLimit"},
    "soft": {"BaseException", "Exception", "SoftTimeLimitExceeded"},
}


class Handler(NamedTuple):
    line: int
    swallows: bool  # Otherwise it is cleanup, which would have re-raised had it finished.


@functools.lru_cache(maxsize=256)
def find_handler(file: str, line: int, kind: LimitKind) -> Handler:
    """Return the handler for an exception at `line`, or `line` itself if the source has none."""
    try:
        tree = ast.parse("".join(linecache.getlines(file)))
    except (SyntaxError, ValueError):  # The file is not Python, or has changed since its import.
        return Handler(line, swallows=True)
    enclosing = [
        node
        for node in ast.walk(tree)
        if isinstance(node, (ast.Try, ast.With))
        and node.body[0].lineno <= line <= (node.body[-1].end_lineno or 0)
    ]
    handlers = [handler for node in reversed(enclosing) for handler in _list_handlers(node, kind)]
    return max(handlers, key=lambda handler: handler.swallows, default=Handler(line, swallows=True))


def _list_handlers(node: ast.Try | ast.With, kind: LimitKind) -> Iterator[Handler]:
    if isinstance(node, ast.With):
        yield Handler(node.lineno, any("suppress" in ast.unparse(item) for item in node.items))
        return
    for clause in node.handlers:
        caught = ast.unparse(clause.type) if clause.type else "BaseException"
        names = {name.strip("() ").rpartition(".")[2] for name in caught.split(",")}
        if names & _MATCHING_NAMES[kind]:
            last = clause.body[-1]
            reraises = isinstance(last, ast.Raise) and not isinstance(last.exc, ast.Call)
            yield Handler(clause.lineno, swallows=not reraises)
            break
    if node.finalbody:
        last = node.finalbody[-1]
        yield Handler(last.lineno, isinstance(last, (ast.Return, ast.Break, ast.Continue)))
