"""Display a question or its answer: as a widget, and as HTML where there is no kernel."""

import json
import os
from html import escape
from pathlib import Path
from typing import Any, TypedDict

lazy from IPython.display import display

from lab.notebook.code_cells import NOTEBOOK_PATH_VARIABLE, compute_hash
from lab.rendering import frontend
from lab.rendering.tables import escape_html
from lab.rendering.timeline import METADATA_KEY
lazy from lab.notebook.prediction_widget import PredictionWidget

SCRIPT: str = Path(__file__).with_name("predictions.js").read_text(encoding="utf-8")
STYLE: str = Path(__file__).with_name("predictions.css").read_text(encoding="utf-8")


class Question(TypedDict):
    key: str
    text: str
    options: list[str]
    # The questions of one cell are a group. Its explanation unfolds when all are answered.
    group: str
    groupSize: int


class Answer(TypedDict):
    # The index of the correct option, or None if the run selects none.
    index: int | None
    text: str


def display_question(question: Question, *, has_switch: bool) -> PredictionWidget | None:
    """Display `question`; with `has_switch`, also the switch that reveals every answer."""
    items = "".join(f"<li>{escape_html(option)}</li>" for option in question["options"])
    content = f"<p><strong>Predict:</strong> {escape_html(question['text'])}</p><ul>{items}</ul>"
    attribute = _render_attribute("question", question)
    traits = {"role": "question", "question": _scope_key(question), "has_switch": has_switch}
    return _display_bundle(
        question,
        html=f'<div class="lab-prediction" {attribute}>{content}</div>',
        text="\n- ".join([f"Predict: {question['text']}", *question["options"]]),
        # JupyterLab runs the script if the notebook is trusted, as one that the learner ran is.
        fallback_html=(
            f"<div {_render_attribute('fallback-traits', traits)}>{content}</div>"
            f'<style>{STYLE}</style><script type="module">{SCRIPT}mountFallbacks();</script>'
        ),
        metadata={},
        traits=traits,
    )


def display_answer(question: Question, answer: Answer) -> None:
    content = f"{escape_html(question['text'])} <strong>{escape_html(answer['text'])}</strong>"
    attributes = f'data-key="{question["key"]}" {_render_attribute("answer", answer)}'
    index = answer["index"]
    _display_bundle(
        question,
        html=f'<p class="lab-answer" {attributes}>{content}</p>',
        text=f"{question['text']} {answer['text']}",
        fallback_html=f"<p>{content}</p>",
        metadata={"answer": None if index is None else question["options"][index]},
        traits={"role": "answer", "question": _scope_key(question), "answer": answer},
    )


def _scope_key(question: Question) -> Question:
    """Make the key unique to the notebook's directory: all notebooks share one localStorage."""
    directory = os.path.dirname(os.environ.get(NOTEBOOK_PATH_VARIABLE, ""))
    return {**question, "key": compute_hash(f"{directory} {question['key']}")}


def _render_attribute(name: str, value: object) -> str:
    return f'data-{name}="{escape(json.dumps(value))}"'


def _display_bundle(
    question: Question,
    *,
    html: str,
    text: str,
    fallback_html: str,
    metadata: dict[str, Any],
    traits: dict[str, Any],
) -> PredictionWidget | None:
    """Return the widget, or None if nobody is watching the output."""
    data = {"text/html": html, "text/plain": text}
    metadata = {METADATA_KEY: {"question": question["text"], **metadata}}
    if not frontend.is_interactive():
        display(data, raw=True, metadata=metadata)
        return None
    widget = PredictionWidget(**traits)
    frontend.display_widget(widget, data, metadata, fallback_html)
    return widget
