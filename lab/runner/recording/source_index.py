"""Resolve events against the source code, so that a record is self-contained."""

import ast
import threading
import tokenize
import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import cast

from celery_timeout_agent.protocol import (
    Event,
    FrameRow,
    InterruptCaught,
    LogEvent,
    Program,
    UnresolvedCatch,
)
from lab.model import Excerpt
from lab.runner.recording.handler_locator import find_handler

# Runs may finish on different threads, and `catch_warnings` is not thread-safe.
_PARSE_LOCK = threading.Lock()
_MAX_DECORATOR_LINES = 40
_MAX_EXCERPT_COUNT = 100


class SourceIndex:
    def __init__(self, program: Program) -> None:
        cells = program["cells"] if program["kind"] == "cells" else []
        self._lines_by_file = {cell["file"]: cell["source"].split("\n") for cell in cells}
        self._trees_by_file: dict[str, ast.Module | None] = {}
        # The text of each line that a resolved event mentions, by "file:line".
        self.quoted_lines: dict[str, str] = {}
        # The lines of the user's code that have been on a stack, by file.
        self._executed_lines: dict[str, set[int]] = {}

    def resolve_event(self, event: LogEvent) -> Event:
        """Return `event` as it is saved, and add the lines that it mentions to `quoted_lines`."""
        match event["kind"]:
            case "unresolved-catch":
                return self._resolve_catch(event)
            case "worker-ready":
                for task in event["tasks"].values():
                    if task["frame"]:
                        task["frame"] = self._skip_decorators(task["frame"])
                        self._quote_line(task["frame"])
            case _:
                for frame in cast(list[FrameRow], event.get("stack", ())):
                    self._quote_line(frame)
                    if not frame[3]:
                        self._executed_lines.setdefault(frame[0], set()).add(frame[1])
        return event

    def build_excerpts(self) -> list[Excerpt]:
        """Return the user's functions that the resolved events show running, and no other code."""
        excerpts: list[Excerpt] = []
        for file, executed_lines in self._executed_lines.items():
            tree = self._parse_file(file)
            for function in _find_outermost_functions(tree) if tree else ():
                first = min(node.lineno for node in [function, *function.decorator_list])
                last = function.end_lineno or first
                if not executed_lines.isdisjoint(range(first, last + 1)):
                    text = "\n".join(self._read_lines(file)[first - 1 : last])
                    excerpts.append({"file": file, "line": first, "text": text})
        return excerpts[:_MAX_EXCERPT_COUNT]

    def _resolve_catch(self, event: UnresolvedCatch) -> InterruptCaught:
        file, origin_line = event["origin"][:2]
        tree, lines = self._parse_file(file), self._read_lines(file)
        class_names = {*event["class_aliases"], *event["base_names"]}
        handler = find_handler(tree, lines, origin_line, event["handler_line"], class_names)
        frame = _replace_line(event["origin"], handler.line)
        self._quote_line(frame)
        return {
            "kind": "dropped" if event["dropped"] else "handling",
            "t": event["t"],
            "attempt": event["attempt"],
            "interrupt": event["interrupt"],
            "handler": frame,
            "named": not handler.names.isdisjoint(event["class_aliases"]),
            "may_reraise": handler.may_reraise,
        }

    def _quote_line(self, frame: FrameRow) -> None:
        file, line = frame[:2]
        lines = self._read_lines(file)
        if 0 < line <= len(lines):
            self.quoted_lines[f"{file}:{line}"] = lines[line - 1].strip()[:200]

    def _skip_decorators(self, frame: FrameRow) -> FrameRow:
        """Move `frame` from a function's first decorator to its `def`."""
        file, line = frame[:2]
        lines = enumerate(self._read_lines(file)[line - 1 : line + _MAX_DECORATOR_LINES], line)
        line = next((number for number, text in lines if text.lstrip().startswith("def ")), line)
        return _replace_line(frame, line)

    def _read_lines(self, file: str) -> list[str]:
        """Return no lines for code without readable source, such as a frozen module."""
        if file not in self._lines_by_file:
            self._lines_by_file[file] = []
            with suppress(OSError, SyntaxError, ValueError), tokenize.open(file) as source:
                self._lines_by_file[file] = source.read().split("\n")
        return self._lines_by_file[file]

    def _parse_file(self, file: str) -> ast.Module | None:
        if file not in self._trees_by_file:
            self._trees_by_file[file] = None
            with (
                _PARSE_LOCK,
                suppress(SyntaxError, ValueError),
                warnings.catch_warnings(action="ignore"),
            ):
                self._trees_by_file[file] = ast.parse("\n".join(self._read_lines(file)))
        return self._trees_by_file[file]


def _find_outermost_functions(node: ast.AST) -> Iterator[ast.FunctionDef | ast.AsyncFunctionDef]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef):
            yield child
        elif not isinstance(child, ast.expr):
            yield from _find_outermost_functions(child)


def _replace_line(frame: FrameRow, line: int) -> FrameRow:
    # A list, as in parsed JSON, so that a record equals its saved copy.
    return cast(FrameRow, [frame[0], line, *frame[2:]])
