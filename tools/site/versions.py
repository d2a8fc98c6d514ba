"""The same cases on three releases of Celery, with the differences marked."""

from collections import Counter
from html import escape

from lab.rendering import formatting
from lab.report import Outcome
from tools.site import recordings
from tools.site.case_groups import VERSIONED_CASES, VERSIONED_POOLS

_FAILURE_HOOKS = ("on_failure", "task_failure")


def get_compared_fields(outcome: Outcome) -> dict[str, str]:
    """Return the values on which releases are compared. Times vary, so they are excluded."""
    hook_counts = Counter(hook.name for hook in outcome.main.hooks if hook.name in _FAILURE_HOOKS)
    hook_labels = [
        name if count == 1 else f"{name} ×{count}" for name, count in sorted(hook_counts.items())
    ]
    return {
        "Body": formatting.format_body_outcome(outcome.main),
        "Stored": formatting.format_stored_states(outcome.main),
        "Hooks": ", ".join(hook_labels) or "none",
    }


def load_outcomes(case: str, pool: str) -> list[Outcome]:
    """Return the runs of `case` on `pool`, the oldest release first."""
    return [outcome for outcome in recordings.load_report("versions", case) if outcome.pool == pool]


def render_tables() -> str:
    return "\n\n".join(f"## On {pool}\n\n{_render_table(pool)}" for pool in VERSIONED_POOLS)


def render_environments() -> str:
    outcomes = load_outcomes(VERSIONED_CASES[0], "gevent")
    return "\n".join(f"- {formatting.format_environment(outcome)}" for outcome in outcomes)


def _render_table(pool: str) -> str:
    headings = ["Case", *map(_format_release, load_outcomes(VERSIONED_CASES[0], pool))]
    head = "".join(f'<th scope="col">{heading}</th>' for heading in headings)
    rows = "".join(_render_row(case, pool) for case in VERSIONED_CASES)
    return (
        f'<table class="lab-versions"><thead><tr>{head}</tr></thead><tbody>{rows}</tbody></table>'
    )


def _format_release(outcome: Outcome) -> str:
    return f"Celery {outcome.environment['celery']}"


def _render_row(case: str, pool: str) -> str:
    outcomes = load_outcomes(case, pool)
    newest_fields = get_compared_fields(outcomes[-1])
    cells = "".join(_render_cell(outcome, newest_fields) for outcome in outcomes)
    return f'<tr><th scope="row"><a href="../explorer/{case}/#{pool}">{case}</a></th>{cells}</tr>'


def _render_cell(outcome: Outcome, newest_fields: dict[str, str]) -> str:
    items = "".join(
        f"<dt>{name}</dt><dd>"
        + (escape(value) if value == newest_fields[name] else f"<mark>≠ {escape(value)}</mark>")
        + "</dd>"
        for name, value in get_compared_fields(outcome).items()
    )
    return f'<td><span class="lab-pool">{_format_release(outcome)}</span><dl>{items}</dl></td>'
