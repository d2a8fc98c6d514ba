"""Format a check's result as text for a terminal, and as HTML for a notebook."""

import re
import textwrap
from collections.abc import Iterator

from lab.rendering import formatting
from lab.rendering.tables import escape_html
lazy from lab.workshop.checking.expectations import Expectation
lazy from lab.workshop.checking.result import CheckResult

_LINE_WIDTH = 96
_STATUS_LABELS = {"met": "ok", "missed": "FAILED", "unsure": "unsure"}
_STATUS_SYMBOLS = {"met": "✓", "missed": "✗", "unsure": "?"}
_VERDICT_COLORS = {"passed": "#009e73", "failed": "#d55e00", "inconclusive": "#888"}
_OVERLOAD_MESSAGE = (
    "The machine was too busy to tell whether your program or the machine caused this. "
    "Check again when it is quieter."
)


def format_result(result: CheckResult) -> str:
    lines = [f"{result.exercise.name}: {result.verdict}"]
    for expectation, observed in _deduplicate_observations(result):
        label = _STATUS_LABELS[expectation.status]
        lines.append(wrap_paragraph(expectation.description, f"  {label:8}"))
        if observed:
            lines.append(wrap_paragraph(observed, " " * 12))
    lines += [f"\n{wrap_paragraph(message, '  ')}" for message in _list_messages(result)]
    return "\n".join(lines)


def render_result_html(result: CheckResult) -> str:
    items = "".join(_render_expectation(*pair) for pair in _deduplicate_observations(result))
    style = f"border-left:4px solid {_VERDICT_COLORS[result.verdict]};padding:.2em 0 .2em 1em"
    return (
        f'<div class="lab-check tex2jax_ignore mathjax_ignore" style="{style}">'
        f"<p><strong>{result.exercise.name}: {result.verdict}</strong></p>"
        f'<ul style="list-style:none;padding:0;margin:0 0 .8em">{items}</ul>'
        f"{render_paragraphs(*_list_messages(result))}</div>"
    )


def wrap_paragraph(text: str, prefix: str = "") -> str:
    """Wrap `text` with a hanging indent after `prefix`. Multiline text is only indented."""
    indent, text = " " * len(prefix), formatting.escape_unprintable(text)
    if "\n" in text:
        return prefix + textwrap.indent(text, indent).lstrip()
    return textwrap.fill(
        text,
        _LINE_WIDTH,
        initial_indent=prefix,
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


def render_paragraphs(*paragraphs: str) -> str:
    """Return HTML for `paragraphs`, in which backticks mark code."""
    contents = (re.sub(r"`([^`]+)`", r"<code>\1</code>", escape_html(text)) for text in paragraphs)
    return "".join(f"<p>{content}</p>" for content in contents)


def _list_messages(result: CheckResult) -> list[str]:
    """Return the paragraphs that follow the expectations."""
    if result.first_miss:
        return [result.first_miss.hint, *result.warnings]
    if result.verdict == "inconclusive":
        return [_OVERLOAD_MESSAGE, *result.warnings]
    return result.warnings


def _deduplicate_observations(result: CheckResult) -> Iterator[tuple[Expectation, str]]:
    """Pair each expectation with its observation, or "" if it is met or repeats the previous."""
    previous = ""
    for expectation in result.expectations:
        if expectation.met:
            previous = ""
            yield expectation, ""
        elif previous.startswith(expectation.observed):
            yield expectation, ""
        else:
            previous = expectation.observed
            yield expectation, previous


def _render_expectation(expectation: Expectation, observed: str) -> str:
    status, content = expectation.status, escape_html(expectation.description)
    if not expectation.met:
        content = f"<strong>{content}</strong>"
    if observed:
        font = ";font-family:monospace" if "\n" in observed else ""
        content += f'<div style="white-space:pre-wrap{font}">{escape_html(observed)}</div>'
    return (
        f'<li><span role="img" aria-label="{status}" style="float:left">{_STATUS_SYMBOLS[status]}'
        f'</span><div style="margin-left:1.4em">{content}</div></li>'
    )
