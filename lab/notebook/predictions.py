"""Questions that the learner commits to, and that a live run answers."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from lab.errors import LabError
from lab.notebook import prediction_outputs
from lab.notebook.code_cells import CodeCell, compute_hash
from lab.notebook.experiments import find_experiments
from lab.notebook.prediction_triggers import describe_mismatch, is_out_of_order
from lab.notebook.state import get_notebook_state
lazy from lab.report import Report


class Prediction:
    """A notebook displays it as a question with radio buttons."""

    def __init__(
        self,
        question: str,
        options: Mapping[str, Any],
        measure: str | Callable[[Report], Any] | None,
        pool: str | None,
        task: str | None,
        history: list[CodeCell],
    ) -> None:
        self.question, self.options = question, dict(options)
        self._measure, self._pool, self._task = measure, pool, task
        # The notebook's history, which grows, and the index in it of the question's cell.
        self._history, self._history_index = history, len(history) - 1
        self._cell_id = history[-1].id
        # Empty unless a lesson asks the question.
        self._experiments = find_experiments(history[-1])
        self._is_pending, self._is_running = not self._experiments, False
        fingerprint = history[-1].analysis.fingerprint
        self._key = compute_hash(repr((self._cell_id, fingerprint, question, *options)))
        self._data: prediction_outputs.Question = {
            "key": self._key,
            "text": question,
            "options": [str(label) for label in options],
            "group": self._experiments[0].group if self._experiments else fingerprint,
            "groupSize": self._experiments[0].question_count if self._experiments else 1,
        }

    def answer(self, value: Any) -> None:
        """Answer with a value that you measured yourself."""
        if self._experiments and not self._is_experiment_running():
            self._display_mismatch()
        else:
            self._score_value(value, "The run")

    def _is_experiment_running(self) -> bool:
        return any(experiment.matches_history(self._history) for experiment in self._experiments)

    def _start_cell(self) -> None:
        if self._experiments:
            self._set_running(self._is_experiment_running())
            cell_id = self._history[-1].id
            is_own_cell = any(item.cell_id == cell_id for item in self._experiments)
            self._is_pending = self._is_running or is_own_cell

    def _finish_cell(self) -> None:
        if self._experiments:
            self._is_pending = False
            self._set_running(False)

    def _set_running(self, is_running: bool) -> None:
        self._is_running = is_running
        if self._widget:
            self._widget.is_running = is_running

    def _answer_from_report(self, report: Report) -> None:
        if self._measure is None or not self._is_pending:
            return
        if self._experiments:
            if self._is_running:
                self._score_report(report, "The run")
            else:
                self._display_mismatch()
        elif not is_out_of_order(self._history[self._history_index :]):
            # Nothing says which run the author meant, so the answer names the one that it is from.
            self._score_report(report, f"The run of {self._describe_runs(report)}")

    def _describe_runs(self, report: Report) -> str:
        runs = [run for run in report if self._pool in (None, run.pool)]
        if isinstance(self._measure, str):
            runs = runs[:1]
        task_names = dict.fromkeys(task.short_name for run in runs for task in run.tasks)
        pools = dict.fromkeys(run.pool for run in runs)
        return f"{', '.join(task_names) or 'no task'} on {', '.join(pools)}"

    def _score_report(self, report: Report, subject: str) -> None:
        overloaded = next((outcome for outcome in report if outcome.machine_overloaded), None)
        if overloaded:
            self._display_answer(None, f"{subject} says: inconclusive. {overloaded.reason}")
            self._is_pending = not self._experiments  # The learner will run it again.
            return
        self._is_pending = False  # A `measure` with a bug raises once, not after every run.
        try:
            value = self._measure_report(report)
        except LabError, LookupError:
            self._is_pending = True  # The report lacks the question's pool or task.
        else:
            self._score_value(value, subject)

    def _measure_report(self, report: Report) -> Any:
        if callable(self._measure):
            return self._measure(report)
        assert self._measure is not None
        outcome = report[self._pool or 0]
        task = outcome.task(self._task) if self._task else outcome.main
        return getattr(task if hasattr(task, self._measure) else outcome, self._measure)

    def _score_value(self, value: Any, subject: str) -> None:
        index, labels = self._find_option_index(value), self._data["options"]
        measured = f"{value:.2f}" if isinstance(value, float) else str(value)
        if isinstance(value, float) and any(re.search(r"\d s\b", label) for label in labels):
            measured += " s"
        if index is None:
            text = f"none of these. It measured {measured}."
        elif isinstance(value, float):
            text = f"{labels[index]} (measured: {measured})"
        else:
            text = labels[index]
        self._display_answer(index, f"{subject} says: {text}")

    def _find_option_index(self, value: Any) -> int | None:
        options = dict(enumerate(self.options.values()))
        if isinstance(value, float):
            distances = {
                index: abs(option - value)
                for index, option in options.items()
                if type(option) in (int, float)
            }
            return min(distances, key=distances.__getitem__, default=None)
        return next((index for index, option in options.items() if option == value), None)

    def _display_mismatch(self) -> None:
        reason = describe_mismatch(self._experiments, self._history)
        self._display_answer(None, f"Not scored: {reason}")

    def _display_answer(self, index: int | None, text: str) -> None:
        self._is_pending = False
        answer: prediction_outputs.Answer = {"index": index, "text": text}
        if index is not None and self._widget:
            self._widget.answer = dict(answer)
        prediction_outputs.display_answer(self._data, answer)

    def _display_question(self, *, has_switch: bool) -> None:
        self._widget = prediction_outputs.display_question(self._data, has_switch=has_switch)

    def _ipython_display_(self) -> None:
        pass  # `predict` has shown it already.


def predict(
    question: str,
    options: Sequence[str] | Mapping[str, Any],
    measure: str | Callable[[Report], Any] | None = None,
    *,
    pool: str | None = None,
    task: str | None = None,
) -> Prediction:
    """Ask a question in a notebook. The next run answers it, from what it measured.

    The answer names that run. A run does not count if it lacks `pool` or `task`, or if the saved
    notebook shows that its cell ran out of order. A lesson's question is answered only by the
    lesson's own experiment, unedited. The browser remembers the reader's pick.

    Args:
        question: What to ask.
        options: The choices; or a mapping from each to the value that it stands for. A
            measured float picks the nearest number.
        measure: An attribute of the task, such as `"state"`, `"body_ran"` or `"waited"`, or a
            function of the report. Without one, call `answer(value)` on the prediction.
        pool: Which run to measure, where there are several. By default the first.
        task: Which task to measure. By default the first that was sent.
    """
    if isinstance(options, str) or len(options) < 2:
        raise LabError("A prediction needs a list of at least two options.")
    values = options if isinstance(options, Mapping) else {option: option for option in options}
    state = get_notebook_state()
    prediction = Prediction(question, values, measure, pool, task, state.history)
    is_first_in_cell = all(
        other._history_index != prediction._history_index for other in state.predictions.values()
    )
    prediction._display_question(has_switch=is_first_in_cell and bool(prediction._experiments))
    state.predictions[prediction._key] = prediction
    return prediction
