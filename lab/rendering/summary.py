"""The summary table and the findings, for a terminal and for a notebook."""

import textwrap
from collections.abc import Iterator, Sequence

from lab.analysis import AnalyzedRun, Finding
from lab.model import Run, Task
from lab.model.entities import Stack
from lab.rendering import formatting
from lab.rendering.tables import escape_html, format_table, render_html_table

_HEADINGS = "Task", "Pool", "Body ran", "The body", "Celery stored", "Stored after"
_MAX_ROWS = 10
_MAX_LINE_LENGTH = 96


def _format_rows(run: Run) -> Iterator[tuple[str, ...]]:
    """Yield a row for each task, or for each task name if there are too many tasks."""
    groups: dict[str, list[Task]] = {}
    for task in run.tasks:
        groups.setdefault(task.name if len(run.tasks) > _MAX_ROWS else task.id, []).append(task)
    for tasks in groups.values():
        first = tasks[0]
        workers = (attempt.worker for task in tasks for attempt in task.attempts if attempt.worker)
        pools = ", ".join(dict.fromkeys(worker.label for worker in workers)) or "-"
        if len(tasks) == 1:
            yield (
                formatting.format_call(first),
                pools,
                formatting.format_seconds(first.body_ran),
                formatting.format_body_outcome(first),
                formatting.format_stored_states(first),
                formatting.format_seconds(first.result_after),
            )
        else:
            max_duration = max(task.body_ran or 0 for task in tasks)
            yield (
                f"{first.short_name} ×{len(tasks):,}",
                pools,
                f"up to {formatting.format_seconds(max_duration)}",
                f"{sum(task.finished for task in tasks):,} finished",
                formatting.format_state_counts(tasks),
                "-",
            )


def _format_run_label(run: Run, runs: Sequence[AnalyzedRun]) -> str:
    """Return the target, pool and limits of `run`, as needed to identify it among `runs`."""
    parts = [run.target] if len({other.target for other in runs}) > 1 else []
    parts.append(formatting.format_pools(run))
    match_count = sum((other.target, other.pool) == (run.target, run.pool) for other in runs)
    if match_count > 1 and run.main.starts:
        parts.append(formatting.format_limits(run.main.starts[0]))
    return ", ".join(parts)


def _format_lesson(finding: Finding) -> str:
    return f"Lesson {int(finding.lesson[:2])} ({finding.lesson}.ipynb)"


def _format_message(finding: Finding) -> str:
    return finding.message + (f" Seen {finding.count:,} times." if finding.count > 1 else "")


def _find_stack_at_limit(run: Run) -> Stack:
    return next(filter(None, (attempt.stack_at_limit for attempt in run.attempts)), ())


def _format_stack_lines(stack: Stack) -> Iterator[str]:
    for frame in stack:
        yield formatting.format_location(frame)
        if frame.source:
            yield f"    {frame.source}"


def format_summary(runs: Sequence[AnalyzedRun]) -> str:
    blocks = [format_table([_HEADINGS, *(row for run in runs for row in _format_rows(run))])]
    for run in runs:
        lines = [f"{_format_run_label(run, runs)}: {run.verdict}"]
        lines += _wrap_paragraph(run.reason or "", 2)
        for finding in run.findings:
            lines += ["", f"  {finding.kind}", *_wrap_paragraph(_format_message(finding), 4)]
            if finding.frame:
                lines += [f"    {line}" for line in _format_stack_lines((finding.frame,))]
            lines += _wrap_paragraph(f"Fix: {finding.advice}", 4)
            lines += _wrap_paragraph(f"See: {_format_lesson(finding)}", 4)
        if stack := _find_stack_at_limit(run):
            lines += ["", "  Stack when the limit passed, innermost call last:"]
            lines += [f"    {line}" for line in _format_stack_lines(stack)]
        blocks.append("\n".join(lines))
    blocks += dict.fromkeys(formatting.format_environment(run) for run in runs)
    return formatting.escape_unprintable("\n\n".join(blocks))


def _wrap_paragraph(paragraph: str, indent: int) -> list[str]:
    margin = " " * indent
    return textwrap.wrap(
        paragraph,
        _MAX_LINE_LENGTH,
        initial_indent=margin,
        subsequent_indent=margin,
        break_long_words=False,
        break_on_hyphens=False,
    )


def render_summary_html(runs: Sequence[AnalyzedRun]) -> str:
    parts = [render_html_table(_HEADINGS, [row for run in runs for row in _format_rows(run)])]
    for run in runs:
        parts.append(_render_verdict(_format_run_label(run, runs), run))
    return f'<div class="lab-summary tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _render_verdict(label: str, run: AnalyzedRun) -> str:
    kinds = ", ".join(dict.fromkeys(finding.kind for finding in run.findings))
    verdict = kinds if run.verdict == "findings" else run.verdict
    elements = [f"<p>{escape_html(run.reason)}</p>"] if run.reason else []
    for finding in run.findings:
        elements.append(
            f"<p><strong>{finding.kind}</strong>: {escape_html(_format_message(finding))}</p>"
        )
        elements += [_render_stack((finding.frame,))] if finding.frame else []
        elements.append(f"<p>{escape_html(finding.advice)} See {_format_lesson(finding)}.</p>")
    if stack := _find_stack_at_limit(run):
        elements.append(
            f"<p>Stack when the limit passed, innermost call last:</p>{_render_stack(stack)}"
        )
    if run.verdict == "clean" and run.reason:
        verdict = "no findings, but no limit was reached"
    open_attribute = " open" if run.verdict == "inconclusive" else ""
    heading = f"<summary>{escape_html(label)}: <strong>{verdict}</strong></summary>"
    return f'<details class="lab-findings"{open_attribute}>{heading}{"".join(elements)}</details>'


def _render_stack(stack: Stack) -> str:
    lines = "\n".join(_format_stack_lines(stack))
    return f"<pre>{escape_html(lines)}</pre>"
