"""The essay's form controls. Joined by hyphens, the values of a form name a recording."""

import itertools
import re
from collections.abc import Collection

from tools.site.essay import results, store
from tools.site.essay.experiments import (
    CONTROLS,
    PUZZLE_DEADLINES,
    PUZZLE_PHASES,
    PUZZLE_STEP_SECONDS,
)


def split_name(name: str) -> dict[str, str]:
    """Return the value of each control in the combination `name`."""
    return dict(zip(CONTROLS, name.split("-"), strict=True))


def render_radio_groups(name: str, visible_controls: Collection[str]) -> str:
    """Return inputs that select the combination `name`. Only `visible_controls` can change."""
    return "".join(
        _render_radio_group(control, value)
        if control in visible_controls
        else f'<input type="hidden" name="{control}" value="{value}">'
        for control, value in split_name(name).items()
    )


def _render_radio_group(control: str, checked_value: str) -> str:
    options = "".join(
        f'<label><input type="radio" name="{control}" value="{value}"'
        f"{' checked' * (value == checked_value)}><span>{_render_label(label)}</span></label>"
        for value, label in CONTROLS[control].items()
    )
    return f"<fieldset><legend>{control.capitalize()}</legend>{options}</fieldset>"


def _render_label(label: str) -> str:
    return re.sub("`(.+?)`", r"<code>\1</code>", label)


def render_deadline_slider(name: str) -> str:
    """Return a slider that selects the puzzle's position `name`, over the phases of its task."""
    prefix, deadline = name.split("-")
    first, last = PUZZLE_DEADLINES[0], PUZZLE_DEADLINES[-1]
    axis_seconds = last + PUZZLE_STEP_SECONDS
    step_width = 100 * PUZZLE_STEP_SECONDS / axis_seconds
    phases = "".join(
        f'<span class="lab-phase{" lab-cpu-bound" * phase.is_cpu_bound}" '
        f'style="width: {phase.seconds / axis_seconds:.2%}">{phase.label}</span>'
        for phase in PUZZLE_PHASES
    )
    marks = "".join(f'<span data-name="{prefix}-{value:g}"></span>' for value in PUZZLE_DEADLINES)
    return (
        f'<input type="hidden" name="prefix" value="{prefix}">'
        f'<div class="lab-deadline" style="--step-width: {step_width:.3f}cqw">'
        '<p aria-hidden="true"><code>time_limit=<span class="lab-deadline-value">'
        f'{deadline}</span></code><span class="lab-key lab-cpu-bound">CPU</span>'
        '<span class="lab-key">waiting</span></p>'
        f'<div class="lab-track"><div class="lab-phases" aria-hidden="true">{phases}</div>'
        f'<input type="range" name="deadline" aria-label="Time limit in seconds" min="{first}" '
        f'max="{last}" step="{PUZZLE_STEP_SECONDS}" value="{deadline}"></div>'
        f'<div class="lab-marks" aria-hidden="true">{marks}</div></div>'
    )


def render_result_map() -> str:
    """Return a table of every combination's result. Each cell opens it in the playground."""
    limit_count = len(CONTROLS["limit"])
    pools = "".join(
        f'<th scope="colgroup" colspan="{limit_count}">{pool}</th>' for pool in CONTROLS["pool"]
    )
    limits = "".join(f'<th scope="col"><span>{limit}</span></th>' for limit in CONTROLS["limit"])
    pool_count = len(CONTROLS["pool"])
    groups = "".join(map(_render_workload_rows, CONTROLS["workload"]))
    legend = "".join(
        f'<span class="lab-{status}"><span class="lab-verdict">{label}</span></span> '
        for status, label in [
            ("held", "stopped on time"),
            ("wrong", "late, not stopped or false SUCCESS"),
            ("ignored", "limit ignored"),
        ]
    )
    return (
        '<div class="lab-map" data-search-exclude><table class="lab-map-table">'
        f"<colgroup></colgroup>{f'<colgroup span={limit_count}></colgroup>' * pool_count}"
        f"<thead><tr><td></td>{pools}</tr><tr><td></td>{limits * pool_count}</tr></thead>"
        f"{groups}</table><p>{legend}</p></div>"
    )


def _render_workload_rows(workload: str) -> str:
    columns = list(itertools.product(CONTROLS["pool"], CONTROLS["limit"]))
    heading = (
        f'<tr><th scope="rowgroup" colspan="{len(columns) + 1}">'
        f"{CONTROLS['workload'][workload]}</th></tr>"
    )
    rows = "".join(
        f'<tr><th scope="row">{_render_label(label)}</th>'
        + "".join(_render_cell(f"{workload}-{handler}-{limit}-{pool}") for pool, limit in columns)
        + "</tr>"
        for handler, label in CONTROLS["handler"].items()
    )
    return f"<tbody>{heading}{rows}</tbody>"


def _render_cell(name: str) -> str:
    # The playground's radio buttons reach the same recordings, without 240 tab stops.
    result = results.classify_outcome(store.load_outcome(name))
    return (
        f'<td><a class="lab-{result.status}" href="?playground={name}#playground" tabindex="-1" '
        f'title="{result.label}"></a></td>'
    )
