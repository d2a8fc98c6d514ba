"""The essay's figures: controls, a static timeline, and the files that the player loads."""

from typing import NamedTuple

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from lab.errors import make_unknown_name_error
from lab.rendering import formatting
from lab.rendering.replay import Replay
from lab.report import Outcome, Report
from tools.site.essay import controls, results, store
from tools.site.essay.experiments import CONTROLS, EXPERIMENTS, FILE_NAME, PUZZLE_POSITIONS
from tools.site.page_context import PageContext, create_generated_file, serialize_json

_SITE_DIRECTORY = "assets/essay"


class Figure(NamedTuple):
    # The recording that it shows first.
    name: str
    visible_controls: tuple[str, ...] = ()
    # The player opens each recording at its first step of this kind, or else at its last step.
    step_kind: str = "limit"


# By the id of the heading of each figure's section.
FIGURES = {
    "top": Figure("cpu-none-hard-gevent", step_kind="effect"),
    "timer": Figure("io-none-hard-gevent", step_kind="send"),
    "workload": Figure("io-none-hard-gevent", ("workload",)),
    "handler": Figure("io-none-hard-gevent", ("handler",)),
    "pool": Figure("cpu-none-hard-gevent", ("pool",)),
    "limit": Figure("io-exception-hard-prefork", ("limit",)),
    "playground": Figure("io-bare-hard-gevent", tuple(CONTROLS)),
    "puzzle": Figure("deadline-0.8", step_kind="raise"),
}


def create_files(config: MkDocsConfig) -> list[File]:
    """Return, for each experiment, the JSON that a figure loads."""
    return [
        create_generated_file(f"{_SITE_DIRECTORY}/{name}.json", _serialize_run(name), config)
        for name in EXPERIMENTS
    ]


def _serialize_run(name: str) -> str:
    experiment, outcome = EXPERIMENTS[name], store.load_outcome(name)
    result_html = results.render_result(outcome)
    if name in PUZZLE_POSITIONS:
        result_html += f"<p>{results.render_puzzle_feedback(outcome)}</p>"
    options = f"--pool {experiment.worker.pool}" + " --guard" * experiment.worker.guard
    return serialize_json(
        {
            "replay": Replay([outcome]).to_json(),
            "is_false_success": results.classify_outcome(outcome) == results.FALSE_SUCCESS,
            "state": outcome.state,
            "result_html": result_html,
            "source": experiment.source,
            "command": f"celery-lab run {FILE_NAME}:{experiment.task_name} {options}",
        }
    )


def render_environment() -> str:
    """Return the versions and the server on which the essay was recorded."""
    outcome = store.load_outcome(FIGURES["top"].name)
    return f"Recorded on {formatting.format_environment(outcome)}."


def render_figure(figure_id: str, context: PageContext) -> str:
    """Return the form and the figure of one section. essay.js connects the two."""
    if figure_id not in FIGURES:
        raise make_unknown_name_error("figure", figure_id, FIGURES)
    figure = FIGURES[figure_id]
    if figure.name in PUZZLE_POSITIONS:
        inputs = controls.render_deadline_slider(figure.name)
    else:
        inputs = controls.render_radio_groups(figure.name, figure.visible_controls)
    # In a section with no control, the result would give away the end of the replay.
    has_result = figure.visible_controls or figure.name in PUZZLE_POSITIONS
    status = '<div class="lab-status" role="status"></div>' if has_result else ""
    active_class = " lab-active" if figure_id == "top" else ""
    return (
        f'<div class="lab-experiment{active_class}" data-section="{figure_id}" '
        f'data-directory="{context.get_relative_url(_SITE_DIRECTORY)}" '
        f'data-step-kind="{figure.step_kind}" '
        f'data-search-exclude><form class="lab-controls" autocomplete="off">{inputs}{status}</form>'
        '<div class="lab-stage"><div class="lab-figure"><div class="lab-static">'
        f"{_render_static_content(figure_id, context)}</div></div></div></div>"
    )


def _render_static_content(figure_id: str, context: PageContext) -> str:
    """Return the task's code, and a timeline with a panel for each value of the one control."""
    figure = FIGURES[figure_id]
    outcomes = [store.load_outcome(figure.name)]
    if len(figure.visible_controls) == 1:
        outcomes = _load_alternatives(figure.name, *figure.visible_controls)
    picture = context.render_timeline(Report(outcomes).timeline())
    formatter = HtmlFormatter(wrapcode=True)
    code = highlight(EXPERIMENTS[figure.name].functions, PythonLexer(), formatter)
    return picture if figure_id == "top" else code + picture


def _load_alternatives(name: str, control: str) -> list[Outcome]:
    """Return a run for each value of `control`, with a target that titles its panel."""
    outcomes = []
    for value, label in CONTROLS[control].items():
        outcome = store.load_outcome(
            "-".join((controls.split_name(name) | {control: value}).values())
        )
        title = "" if control == "pool" else f"{control.capitalize()}: {label.replace('`', '')},"
        outcomes.append(Outcome({**outcome.record, "target": title}))
    return outcomes
