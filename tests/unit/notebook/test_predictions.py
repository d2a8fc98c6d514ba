import functools
import json
from types import SimpleNamespace

import pytest
from bs4 import BeautifulSoup

import lab
from lab.notebook import prediction_outputs, predictions
from lab.notebook.code_cells import CodeCell, read_code_cells
from lab.notebook.state import NotebookState
from lab.rendering.timeline import METADATA_KEY
from lab.report import Outcome
from tools.harness import ROOT, notebook_runner

STATES = ["SUCCESS", "FAILURE"]


@functools.cache
def load_recording(case_name):
    return lab.load(ROOT / "recordings" / "explorer" / f"{case_name}.json")


@pytest.fixture(autouse=True)
def state(monkeypatch):
    state = NotebookState()
    monkeypatch.setattr(predictions, "get_notebook_state", lambda: state)
    return state


@pytest.fixture(autouse=True)
def outputs(monkeypatch):
    """Everything that the predictions display, in order."""
    outputs = []

    def record_output(data, *, raw, metadata):
        entry = metadata[METADATA_KEY]
        outputs.append(SimpleNamespace(text=data["text/plain"], html=data["text/html"], **entry))

    monkeypatch.setattr(prediction_outputs, "display", record_output)
    return outputs


def get_answers(outputs):
    return [output.answer for output in outputs if hasattr(output, "answer")]


def test_question_lists_its_options_and_escapes_html(outputs):
    lab.predict("<Stored>?", ["a < b", "b & c"])
    (question,) = outputs
    assert question.text == "Predict: <Stored>?\n- a < b\n- b & c"
    element = BeautifulSoup(question.html, "html.parser").div
    assert element.p.text == "Predict: <Stored>?"
    assert [item.text for item in element.select("li")] == ["a < b", "b & c"]
    assert json.loads(element["data-question"])["options"] == ["a < b", "b & c"]


@pytest.mark.parametrize("options", ["SUCCESS", ["SUCCESS"], {}])
def test_prediction_requires_two_options(options):
    with pytest.raises(lab.LabError, match="at least two options"):
        lab.predict("State?", options)


@pytest.mark.parametrize(
    ("case_name", "options", "measure", "selection", "expected_answer"),
    [
        ("cpu-loop", STATES, "state", {}, "FAILURE"),
        ("cpu-loop", STATES, "state", {"pool": "threads"}, "SUCCESS"),
        ("cpu-loop", {"1 s": 1, "3 s": 3, "Never": None}, "body_ran", {}, "3 s"),
        ("cpu-loop", {"1 s": 1, "3 s": 3}, "body_ran", {"pool": "prefork"}, "1 s"),
        ("cpu-loop", ["clean", "findings"], "verdict", {}, "findings"),
        ("cpu-loop", {"No": False, "Yes": True}, lambda runs: runs["solo"].finished, {}, "Yes"),
        ("starved-neighbour", STATES, "state", {}, "FAILURE"),
        ("starved-neighbour", STATES, "state", {"task": "parse"}, "SUCCESS"),
    ],
)
def test_next_report_answers_the_prediction(
    state, outputs, case_name, options, measure, selection, expected_answer
):
    lab.predict("Question?", options, measure, **selection)
    assert get_answers(outputs) == []
    state.answer_predictions(load_recording(case_name))
    assert get_answers(outputs) == [expected_answer]


def test_repeated_question_is_answered_once_and_only_by_the_next_report(state, outputs):
    for _ in range(2):
        lab.predict("State?", STATES, "state")
    for _ in range(2):
        state.answer_predictions(load_recording("cpu-loop"))
    assert get_answers(outputs) == ["FAILURE"]


def test_question_about_a_missing_pool_or_task_does_not_block_the_others(state, outputs):
    lab.predict("Other pool?", STATES, "state", pool="prefork")
    lab.predict("Other task?", STATES, "state", task="missing")
    lab.predict("Other run?", STATES, lambda report: report[1].state)
    lab.predict("State?", STATES, "state")
    state.answer_predictions(lab.Report([load_recording("cpu-loop")[0]]))
    assert [output.question for output in outputs[4:]] == ["State?"]
    state.answer_predictions(load_recording("cpu-loop"))
    assert [output.question for output in outputs[5:]] == ["Other pool?", "Other run?"]


def test_error_in_a_measure_is_raised_once(state):
    lab.predict("State?", STATES, "misspelled")
    with pytest.raises(AttributeError, match="misspelled"):
        state.answer_predictions(load_recording("cpu-loop"))
    state.answer_predictions(load_recording("cpu-loop"))


def test_overloaded_run_selects_no_option(state, outputs):
    record = load_recording("cpu-loop")[0].record
    *events, end_event = record["events"]
    task_sent_at = next(event["t"] for event in events if event["kind"] == "sent")
    stall = {"kind": "stall", "t": task_sent_at + 2, "seconds": 1}
    overloaded_run = Outcome({**record, "events": [*events, stall, end_event]})
    lab.predict("State?", STATES, "state")
    state.answer_predictions(lab.Report([overloaded_run]))
    assert get_answers(outputs) == [None]
    assert "inconclusive. The machine was overloaded" in outputs[-1].text
    state.answer_predictions(load_recording("cpu-loop"))
    assert get_answers(outputs) == [None, "FAILURE"]


def test_report_does_not_answer_a_prediction_that_is_answered_manually(state, outputs):
    lab.predict("No measure?", STATES)
    lab.predict("State?", STATES, "state").answer("SUCCESS")
    state.answer_predictions(load_recording("cpu-loop"))
    assert get_answers(outputs) == ["SUCCESS"]


@pytest.mark.parametrize(
    ("options", "value", "expected_text"),
    [
        ({"About 1 s": 1, "About 3 s": 3}, 2.104, "About 3 s (measured: 2.10 s)"),
        ({"One": 1, "Two": 2}, 0.9, "One (measured: 0.90)"),
        ({"One": 1, "Two": 2}, 3, "none of these. It measured 3."),
        ({"Yes": True, "No": False}, 0.9, "none of these. It measured 0.90."),
    ],
)
def test_only_a_float_selects_the_nearest_number(outputs, options, value, expected_text):
    lab.predict("Question?", options).answer(value)
    assert outputs[-1].text == f"Question? The run says: {expected_text}"


def test_answer_to_a_users_question_names_its_run(state, outputs):
    lab.predict("State?", STATES, "state", pool="threads")
    report = load_recording("cpu-loop")
    state.answer_predictions(report)
    task_name = report[0].main.short_name
    assert outputs[-1].text == f"State? The run of {task_name} on threads says: SUCCESS"


class Notebook:
    """Runs cells as a kernel would, but each run in them reports the recording of `cpu-loop`."""

    def __init__(self, state, outputs, cells):
        self.state, self.outputs, self.namespace = state, outputs, {"lab": lab}
        self.sources = {cell.id: cell.source for cell in cells}

    def run(self, *cell_ids):
        """Return the answers that the cells displayed."""
        self.outputs.clear()
        for cell_id in cell_ids:
            source = self.sources[cell_id]
            self.state.start_cell(CodeCell(source, cell_id))
            if "lab.predict(" in source:
                exec(source, self.namespace)
            elif "lab.run(" in source:
                self.state.answer_predictions(load_recording("cpu-loop"))
            self.state.finish_cell()
        return get_answers(self.outputs)

    def edit(self, cell_id, old, new):
        assert old in self.sources[cell_id]
        self.sources[cell_id] = self.sources[cell_id].replace(old, new)


@pytest.fixture
def open_lesson(state, outputs):
    return lambda number: Notebook(
        state, outputs, read_code_cells(notebook_runner.find_lesson_file(number))
    )


def test_lessons_question_is_answered_only_by_its_experiment_each_time(open_lesson):
    lesson = open_lesson(1)
    assert lesson.run("parse", "fetch", "predict-sleep", "cpu", "prefork") == []
    assert lesson.run("predict-sleep", "sleep", "cpu", "sleep") == ["About 3 s"] * 2


@pytest.mark.parametrize(
    ("cell_id", "old", "new", "reason"),
    [
        ("sleep", '"gevent"', '"threads"', "this cell's code is different"),
        ("fetch", "sleep(3)", "sleep(0.1)", "own definition of fetch."),
    ],
)
def test_edited_experiment_is_not_scored_until_the_edit_is_undone(
    open_lesson, outputs, cell_id, old, new, reason
):
    lesson = open_lesson(1)
    lesson.edit(cell_id, old, new)
    assert lesson.run("fetch", "predict-sleep", "sleep") == [None]
    assert reason in outputs[-1].text
    lesson.edit(cell_id, new, old)
    assert lesson.run("fetch", "sleep") == ["About 3 s"]


def test_comments_formatting_and_unrelated_cells_are_not_edits(open_lesson):
    lesson = open_lesson(1)
    lesson.edit("sleep", '"gevent")', "'gevent',)  # My note.")
    lesson.edit("parse", "burn(3)", "burn(1)")
    assert lesson.run("fetch", "parse", "predict-sleep", "sleep") == ["About 3 s"]


@pytest.mark.parametrize(
    ("number", "cell_ids", "name"),
    [
        (4, ["fallbacks", "nested", "fixed", "predict-nested", "top"], "fetch"),
        (17, ["tasks-file", "helper-file", "fix", "predict-sweep", "sweep"], "resilience.py"),
    ],
)
def test_experiment_is_not_scored_after_a_later_cell_replaces_its_code(
    open_lesson, outputs, number, cell_ids, name
):
    assert open_lesson(number).run(*cell_ids) == [None]
    assert f"own definition of {name}." in outputs[-1].text


def test_manual_answer_from_another_cell_is_not_scored(open_lesson, state, outputs):
    lesson = open_lesson(3)
    lesson.run("tasks", "predict-ping")
    state.start_cell(CodeCell("question.answer(True)", "other"))
    lesson.namespace["question"].answer(True)
    assert get_answers(outputs) == [None]


def test_question_in_an_older_copy_of_a_changed_lesson_still_gets_its_answer(state, outputs):
    released_file = ROOT / "tests" / "fixtures" / "lessons" / "02-timer-on-the-loop-0.2.0.ipynb"
    lesson = Notebook(state, outputs, read_code_cells(released_file))
    lesson.run("setup", "by-hand", "predict-state")
    state.start_cell(CodeCell(lesson.sources["limited"], "limited"))
    lesson.namespace["question"].answer("SUCCESS")
    assert get_answers(outputs) == ["SUCCESS"]


def test_users_question_ignores_runs_that_are_out_of_order(state, outputs, tmp_path, monkeypatch):
    cells = [
        CodeCell("lab.run(task)", "above"),
        CodeCell("lab.predict('State?', ['SUCCESS', 'FAILURE'], 'state')", "question"),
        CodeCell("lab.run(task)", "own"),
        CodeCell("lab.run(task)", "below"),
    ]
    file = tmp_path / "own.ipynb"
    saved_cells = [{"cell_type": "code", **cell._asdict()} for cell in cells]
    file.write_text(json.dumps({"cells": saved_cells}))
    monkeypatch.setenv("JPY_SESSION_NAME", str(file))
    notebook = Notebook(state, outputs, cells)
    assert notebook.run("question", "above", "below") == []
    assert notebook.run("own") == ["FAILURE"]
