"""The explorer: a grid of every recorded case on every pool, and a page for each case."""

from html import escape

from markdown import markdown
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File

from lab import cases
from lab.rendering import formatting, summary
from lab.report import Outcome
from tools.site import case_groups, lessons, recordings
from tools.site.page_context import create_generated_file
from tools.site.recordings import COLUMNS

# Prefork kills a child 0.1 s after its limit, and the exit is recorded slightly later.
STOP_TOLERANCE_SECONDS = 0.3
# A limit can still stop a task that has these findings.
_NONFATAL_KINDS = frozenset({"loop-blocked", "timeout-swallowed"})


def render_grid() -> str:
    """Return a heading and a table for each group of cases."""
    headings = "".join(f'<th scope="col">{_format_column(column)}</th>' for column in COLUMNS)
    head = f'<thead><tr><th scope="col">Case</th>{headings}</tr></thead>'
    return "\n\n".join(
        f'## {title}\n\n<table class="lab-grid">{head}'
        f"<tbody>{''.join(map(_render_row, names))}</tbody></table>"
        for title, names in case_groups.CASE_GROUPS.items()
    )


def render_environment() -> str:
    """Return the versions and the server on which the grid was recorded."""
    outcomes = (recordings.load_outcome(name, "gevent") for name in cases.list_names())
    environments = dict.fromkeys(map(formatting.format_environment, outcomes))
    return f"Recorded on {'; '.join(environments)}."


def create_files(config: MkDocsConfig) -> list[File]:
    return [
        create_generated_file(f"explorer/{name}.md", _render_page(name, lesson_number), config)
        for group in case_groups.CASE_GROUPS.values()
        for name, lesson_number in group.items()
    ]


def _format_column(column: str) -> str:
    return column.replace("+", " + ")


def _render_row(name: str) -> str:
    description = markdown(cases.find_case(name).summary)
    cells = "".join(f"<td>{_render_cell(name, column, f'{name}/')}</td>" for column in COLUMNS)
    return f'<tr><th scope="row"><a href="{name}/">{name}</a>{description}</th>{cells}</tr>'


def _render_cell(name: str, column: str, page_url: str) -> str:
    """Return a link that summarizes a run. If `page_url` is empty, it is its own target."""
    outcome, anchor = recordings.load_outcome(name, column), recordings.get_anchor(column)
    status, verdict = _classify_outcome(outcome)
    states = " → ".join(dict.fromkeys(outcome.states)) or "no state"
    id_attribute = "" if page_url else f' id="{anchor}"'
    return (
        f'<a class="lab-cell lab-{status}" href="{page_url}#{anchor}"{id_attribute}>'
        f'<span class="lab-pool">{_format_column(column)}</span> '
        f"<strong>{_format_duration(outcome)}</strong> "
        f'<span>{states}</span> <span class="lab-verdict">{escape(verdict)}</span></a>'
    )


def _format_duration(outcome: Outcome) -> str:
    starts = outcome.main.starts
    if len(starts) != 1:
        return f"Ran {len(starts)} times"
    verb = "Stopped at" if _was_stopped(outcome) else "Ran"
    return f"{verb} {formatting.format_seconds(outcome.body_ran)}"


def _classify_outcome(outcome: Outcome) -> tuple[str, str]:
    """Return a cell's CSS status and its label, which names the first finding if there is one."""
    if outcome.kinds == {"limit-ignored"}:
        return "ignored", "limit-ignored"
    if outcome.findings:
        suffix = f" +{len(outcome.kinds) - 1}" if len(outcome.kinds) > 1 else ""
        label = outcome.findings[0].kind + suffix
        if _was_stopped(outcome) and _was_on_time(outcome) and outcome.kinds <= _NONFATAL_KINDS:
            return "held", f"held; {label}"
        return "wrong", label
    if outcome.limit_reached:
        return "held", "limit held" if _was_on_time(outcome) else "held, but late"
    has_limit = outcome.main.starts[0].first_deadline is not None
    return "plain", "limit not reached" if has_limit else "no limit set"


def _was_stopped(outcome: Outcome) -> bool:
    return bool(outcome.main.starts[0].escaped or outcome.main.starts[0].died)


def _was_on_time(outcome: Outcome) -> bool:
    attempt = outcome.main.starts[0]
    return (attempt.stopped_at or 0) <= (attempt.first_deadline or 0) + STOP_TOLERANCE_SECONDS


def _render_page(name: str, lesson_number: int) -> str:
    case = cases.find_case(name)
    _docstring, _blank, code = case.file.read_text("utf-8").rstrip().split("\n", 2)
    pool_tabs = "".join(_render_cell(name, column, "") for column in COLUMNS)
    runs = "\n\n".join(_render_run(name, column) for column in COLUMNS)
    lesson_name = lessons.get_names_by_number()[lesson_number]
    return f"""---
hide: [navigation, toc]
---

[← All cases](../explorer.md){{ .lab-back }}

# {name}

{case.summary} [Lesson {lesson_number}](../lessons/{lesson_name}.ipynb) explains it.

<nav class="lab-pool-tabs" aria-label="Pools" data-search-exclude>{pool_tabs}</nav>

<div class="lab-runs" data-search-exclude markdown>

{runs}

</div>

```python title="lab/cases/{case.file.name}" linenums="3"
{code}
```
"""


def _render_run(name: str, column: str) -> str:
    outcome = recordings.load_outcome(name, column)
    findings = summary.render_summary_html([outcome])
    expanded_findings = findings.replace('class="lab-findings">', 'class="lab-findings" open>')
    return f"""<section aria-label="On {_format_column(column)}" markdown>

<!-- timeline: {name} {column} -->

{expanded_findings}

To run it live:

```sh
celery-lab run {name} {" ".join(recordings.get_run_options(column))}
```

</section>"""
