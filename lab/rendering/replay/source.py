"""The user's source as the replay lists it, and the handlers in it."""

import ast
import keyword
import re
import textwrap
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import PurePath
from typing import Literal, NamedTuple

from lab.model import Excerpt, Frame, Run
from lab.rendering import formatting
from lab.rendering.replay.schema import SourceFile, Token

_MAX_LINE_LENGTH = 300
# Of a longer function, only the lines this near to an executed one are listed.
_CONTEXT_LINE_COUNT = 30
_TOKEN_PATTERN = re.compile(
    r"(?P<comment>#.*)"
    r'''|(?P<string>"""[\s\S]*?"""|'{3}[\s\S]*?'{3}|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')'''
    rf"|(?P<keyword>\b(?:{'|'.join(keyword.kwlist)})\b)"
    r"|(?P<number>\b\d[\d_.]*\b)"
)
_HEADER_PATTERN = re.compile(r"(except|finally|with)\b\*?\s*(.*?)(?:\s+as\s+\w+)?\s*:(?:\s.*)?$")


class Clause(NamedTuple):
    """An `except` clause, a `finally` block or a `with` statement."""

    kind: Literal["except", "finally", "with"]
    line: int
    first_body_line: int
    last_line: int
    classes: str = ""  # The source of an `except` clause's classes.
    alias: str | None = None  # The name after an `except` clause's `as`.
    is_star: bool = False  # `except*`
    header_line_count: int = 1  # The lines that run when an `except` clause is tested.

    def contains_line(self, line: int) -> bool:
        return self.line <= line <= self.last_line


class SourceListing:
    """The functions that `frames` are in. A run of format 1 has only the frames' own lines."""

    def __init__(self, run: Run, frames: Iterable[Frame]) -> None:
        self._frames = {(frame.file, frame.line): frame for frame in frames}
        self._tokens: dict[str, dict[int, list[Token]]] = {file: {} for file, _ in self._frames}
        self._clauses: dict[str, list[Clause]] = {file: [] for file in self._tokens}
        # The first line and the text of each multi-line statement, by each of its lines.
        self._statements: dict[tuple[str, int], tuple[int, str]] = {}
        for excerpt in run.record.get("excerpts", ()):
            self._add_excerpt(excerpt)
        for frame in self._frames.values():
            if frame.source and frame.line not in self._tokens[frame.file]:
                self._add_quoted_line(frame)
        rows = [(file, line) for file, lines in self._tokens.items() for line in sorted(lines)]
        self._row_indexes = {row: index for index, row in enumerate(rows)}
        self._name_counts = Counter(PurePath(file).name for file in self._tokens)

    def get_row(self, file: str, line: int) -> int | None:
        return self._row_indexes.get((file, line))

    def format_file(self, file: str) -> str:
        """Return the shortest name that tells `file` from the others. It is never absolute."""
        path = PurePath(file)
        return path.name if self._name_counts[path.name] < 2 else f"{path.parent.name}/{path.name}"

    def find_statement(self, frame: Frame) -> Frame:
        """Return `frame` at its statement's first line, with the whole statement as its source."""
        line, source = self._statements.get((frame.file, frame.line), (frame.line, frame.source))
        return frame._replace(line=line, source=source)

    def is_multiline(self, frame: Frame) -> bool:
        return (frame.file, frame.line) in self._statements

    def find_clause(self, frame: Frame) -> Clause | None:
        """Return the clause whose header is `frame`'s line, else the innermost around it."""
        clauses = [
            item for item in self._clauses.get(frame.file, ()) if item.contains_line(frame.line)
        ]
        clauses = [item for item in clauses if item.kind != "with" or item.line == frame.line]
        return max(clauses, key=lambda clause: clause.line, default=None)

    def build_files(self) -> list[SourceFile]:
        return [
            {
                "name": self.format_file(file),
                "rows": [{"number": line, "tokens": lines[line]} for line in sorted(lines)],
            }
            for file, lines in self._tokens.items()
            if lines
        ]

    def _add_excerpt(self, excerpt: Excerpt) -> None:
        file, first_line = excerpt["file"], excerpt["line"]
        text = textwrap.dedent(excerpt["text"].expandtabs(4))
        numbers = range(first_line, first_line + text.count("\n") + 1)
        executed = [line for name, line in self._frames if name == file and line in numbers]
        if not executed:
            return
        listed = {
            number
            for line in [first_line, *executed]
            for number in range(line - _CONTEXT_LINE_COUNT, line + _CONTEXT_LINE_COUNT + 1)
        }
        rows = zip(numbers, _tokenize_lines(text), strict=True)
        self._tokens[file].update((number, tokens) for number, tokens in rows if number in listed)
        nodes = _parse_nodes(text, first_line)
        lines = dict(zip(numbers, text.split("\n"), strict=True))
        self._clauses[file] += _find_clauses(nodes, lines)
        for span in _find_multiline_statements(nodes):
            statement = span[0], _join_lines(lines[number] for number in span)
            self._statements.update({(file, number): statement for number in span})

    def _add_quoted_line(self, frame: Frame) -> None:
        self._tokens[frame.file][frame.line] = _tokenize_lines(frame.source)[0]
        if header := _HEADER_PATTERN.match(frame.source.partition("  #")[0]):
            line, classes = frame.line, header[2]
            clause = Clause(header[1], line, line, line, classes)  # type: ignore[arg-type]
            self._clauses[frame.file].append(clause)


def _tokenize_lines(text: str) -> list[list[Token]]:
    text = "\n".join(formatting.truncate_text(line, _MAX_LINE_LENGTH) for line in text.split("\n"))
    tokens: list[Token] = []
    offset = 0
    for match in _TOKEN_PATTERN.finditer(text):
        tokens += [(text[offset : match.start()], ""), (match[0], match.lastgroup or "")]
        offset = match.end()
    lines: list[list[Token]] = [[]]
    for token_text, syntax_class in [*tokens, (text[offset:], "")]:
        for index, part in enumerate(token_text.split("\n")):
            if index:
                lines.append([])
            if part:
                lines[-1].append((formatting.escape_unprintable(part), syntax_class))
    return lines


def _parse_nodes(text: str, first_line: int) -> list[ast.AST]:
    """Return every node of `text`, with the line numbers that it has in its file."""
    # A multi-line string can keep `textwrap.dedent` from removing a method's indentation.
    prefix = "if True:\n" if text.startswith(" ") else "\n"
    with (
        suppress(SyntaxError, ValueError, RecursionError),
        warnings.catch_warnings(action="ignore"),
    ):
        tree = ast.parse(prefix + text.replace("…", "_"))  # Redaction may have replaced a name.
        nodes = ast.walk(ast.increment_lineno(tree, first_line - 2))
        return [node for node in nodes if getattr(node, "lineno", 0) >= first_line]
    return []


def _find_multiline_statements(nodes: list[ast.AST]) -> Iterator[range]:
    """Yield the lines of each simple statement or block header that has more than one."""
    for node in nodes:
        parts: list[ast.expr | ast.stmt | None]
        match node:
            case ast.If() | ast.While():
                parts = [node.test]
            case ast.For() | ast.AsyncFor():
                parts = [node.iter]
            case ast.With() | ast.AsyncWith():
                parts = [item.optional_vars or item.context_expr for item in node.items]
            case ast.ExceptHandler():
                parts = [node.type]
            case ast.stmt() if not hasattr(node, "body") and not isinstance(node, ast.Match):
                parts = [node]
            case _:
                continue
        last_line = max((part.end_lineno or 0 for part in parts if part), default=0)
        if last_line > node.lineno:
            yield range(node.lineno, last_line + 1)


def _join_lines(lines: Iterable[str]) -> str:
    text = " ".join(re.sub(r"(^\s*|\s\s)#.*|\\$", "", line).strip() for line in lines)
    return re.sub(r"(?<=[(\[{]) +|,? +(?=[)\]}.])", "", text)


def _find_clauses(nodes: list[ast.AST], lines: dict[int, str]) -> Iterator[Clause]:
    def get_lines(header_line: int, body: list[ast.stmt]) -> tuple[int, int, int]:
        return header_line, body[0].lineno, body[-1].end_lineno or body[-1].lineno

    for node in nodes:
        match node:
            case ast.With() | ast.AsyncWith():
                yield Clause("with", *get_lines(node.lineno, node.body))
            case ast.Try() | ast.TryStar():
                is_star = isinstance(node, ast.TryStar)
                for handler in node.handlers:
                    classes = ast.unparse(handler.type) if handler.type else ""
                    parts = ast.walk(handler.type) if handler.type else ()
                    numbers = {part.lineno for part in parts if isinstance(part, ast.expr)}
                    line_count = len(numbers | {handler.lineno})
                    span = get_lines(handler.lineno, handler.body)
                    yield Clause("except", *span, classes, handler.name, is_star, line_count)
                if node.finalbody:
                    line = node.finalbody[0].lineno
                    while line > node.lineno and not lines[line].lstrip().startswith("finally"):
                        line -= 1
                    yield Clause("finally", *get_lines(line, node.finalbody))
