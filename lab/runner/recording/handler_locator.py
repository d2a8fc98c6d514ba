"""Find, in source code, the `except`, `finally` or `with` that caught an exception.

The probe reports only line numbers, because parsing would use up prefork's 0.1 s before SIGKILL.
"""

import ast
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple


class Handler(NamedTuple):
    kind: Literal["except", "finally", "with", "unknown"]
    line: int
    last_line: int
    # The names in an `except` clause's type, or in a `with` statement's expressions.
    names: frozenset[str] = frozenset()
    may_reraise: bool = True
    always_reraises: bool = False


def find_handler(
    tree: ast.AST | None,
    lines: list[str],
    origin_line: int,
    handler_line: int | None,
    class_names: set[str],
) -> Handler:
    """Return the handler of an exception that was raised on `origin_line`.

    `handler_line` is the last line that was seen to run while the exception was being handled.
    If it is None, the handler is chosen by `class_names`: the exception's class and its bases.
    """
    statements = _find_enclosing_statements(tree, origin_line) if tree else []
    candidates = [
        handler for node in statements for handler in _list_handlers(node, origin_line, lines)
    ]
    if handler_line is not None:
        matches = [item for item in candidates if item.line <= handler_line <= item.last_line]
    else:
        candidates = [handler for handler in candidates if not handler.always_reraises]
        matches = [item for item in candidates if item.names & class_names or not item.names]
        matches += [handler for handler in candidates if handler.kind == "with"]
    line = handler_line or origin_line
    return matches[0] if matches else Handler("unknown", line, line)


def _find_enclosing_statements(tree: ast.AST, line: int) -> list[ast.Try | ast.TryStar | ast.With]:
    """Return the `try` and `with` statements that contain `line`, innermost first."""
    statements = [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.Try | ast.TryStar | ast.With)
        and node.lineno <= line <= _get_last_line(node)
    ]
    return sorted(statements, key=lambda node: -node.lineno)


def _list_handlers(
    node: ast.Try | ast.TryStar | ast.With, origin_line: int, lines: list[str]
) -> Iterator[Handler]:
    if isinstance(node, ast.With):
        names = _collect_names([item.context_expr for item in node.items])
        yield Handler("with", node.lineno, max(node.lineno, node.body[0].lineno - 1), names)
        return
    if origin_line <= _get_last_line(node.body[-1]):
        for clause in node.handlers:
            last = clause.body[-1]
            yield Handler(
                "except",
                clause.lineno,
                _get_last_line(clause),
                _collect_names([clause.type] if clause.type else []),
                may_reraise=any(isinstance(child, ast.Raise) for child in ast.walk(clause)),
                always_reraises=isinstance(last, ast.Raise) and last.exc is None,
            )
    if node.finalbody:
        line = node.finalbody[0].lineno
        while line > node.lineno and not lines[line - 1].lstrip().startswith("finally"):
            line -= 1
        returns = any(isinstance(statement, ast.Return) for statement in node.finalbody)
        yield Handler("finally", line, _get_last_line(node), always_reraises=not returns)


def _get_last_line(node: ast.stmt | ast.ExceptHandler) -> int:
    return node.end_lineno or node.lineno


def _collect_names(expressions: Sequence[ast.expr]) -> frozenset[str]:
    nodes = [node for expression in expressions for node in ast.walk(expression)]
    names = {node.id for node in nodes if isinstance(node, ast.Name)}
    return frozenset(names | {node.attr for node in nodes if isinstance(node, ast.Attribute)})
