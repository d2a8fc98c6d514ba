"""The committed lessons have the common structure, and hold the outputs of their current code."""

import ast
import itertools
import re

import msgspec
import nbformat
import pytest

from lab.analysis import KINDS
from lab.notebook.code_cells import read_code_cells
from lab.notebook.experiments import list_experiments
from lab.rendering import frontend, replay
from lab.rendering.replay.schema import ReplayData
from lab.rendering.timeline import METADATA_KEY
from tools.harness import ROOT, notebook_runner

LESSON_FILES = notebook_runner.list_lesson_files()
MAX_FILE_BYTES = 750_000
FOLD_START = re.compile(r'<details class="lab-explanation lab-for-([\w-]+)">\n<summary>.+\n\n')


@pytest.fixture(scope="module", params=LESSON_FILES, ids=lambda file: file.stem)
def file(request):
    return request.param


@pytest.fixture(scope="module")
def notebook(file):
    return notebook_runner.read_notebook(file)


def list_outputs(notebook):
    return [output for cell in notebook_runner.get_code_cells(notebook) for output in cell.outputs]


def list_displayed(outputs, mime_type):
    return [output.data[mime_type] for output in outputs if mime_type in output.get("data", {})]


def test_outputs_come_from_one_run_of_the_current_code(notebook):
    nbformat.validate(notebook)
    stored_hash = notebook.metadata.get(METADATA_KEY, {}).get("outputs_of")
    assert stored_hash == notebook_runner.compute_code_hash(notebook), "Run `make notebooks`."
    counts = [cell.execution_count for cell in notebook_runner.get_code_cells(notebook)]
    assert counts == list(range(1, len(counts) + 1))
    assert [output for output in list_outputs(notebook) if output.output_type == "error"] == []


def test_lesson_opens_with_a_title_and_its_duration(notebook):
    assert re.match(r"# .+\n(?s:.*)^\*About \d+ minutes", notebook.cells[0].source, re.MULTILINE)


def test_lesson_ends_with_suggested_changes_their_answers_and_key_points(notebook):
    changes, controls, ending = notebook.cells[-3:]
    assert re.split(r"(?m)^## ", changes.source)[-1].startswith("Change something\n")
    assert "lab.interact(" in controls.source
    assert re.match(
        r'(?s)<details class="lab-explanation">.+</details>\s+## Key points\n\n- ', ending.source
    )


def test_key_points_link_to_the_next_lesson(file, notebook):
    index = LESSON_FILES.index(file)
    # The last lesson refers back to the one before it.
    linked_file = LESSON_FILES[index - 1 if file == LESSON_FILES[-1] else index + 1]
    assert f"]({linked_file.name})" in notebook.cells[-1].source.partition("## Key points")[2]


def test_every_prediction_is_answered_by_a_later_cell_with_one_of_its_options(notebook):
    pending_options, answer_count = {}, 0
    for cell in notebook_runner.get_code_cells(notebook):
        for output in cell.outputs:
            entry = output.get("metadata", {}).get(METADATA_KEY, {})
            if "answer" in entry:
                assert f"- {entry['answer']}" in pending_options.pop(entry["question"])
                answer_count += 1
        for text in list_displayed(cell.outputs, "text/plain"):
            if text.startswith("Predict: "):
                question, *options = text.removeprefix("Predict: ").splitlines()
                pending_options[question] = options
    assert pending_options == {}
    assert answer_count > 0


def test_each_question_is_answered_by_the_next_code_cell(notebook):
    for cell, next_cell in itertools.pairwise(notebook_runner.get_code_cells(notebook)):
        answers = notebook_runner.get_answers(next_cell.outputs)
        assert len(answers) == cell.source.count("lab.predict("), next_cell.id


def test_each_experiment_is_followed_by_a_folded_explanation(file, notebook):
    groups = {
        item.cell_id: item.group for item in list_experiments(file.name, read_code_cells(file))
    }
    current_group, is_fold_expected = None, False
    for cell in notebook.cells:
        if cell.id in groups:
            current_group, is_fold_expected = groups[cell.id], True
        elif cell.cell_type == "markdown":
            assert FOLD_START.match(cell.source) or not is_fold_expected, cell.id
            is_fold_expected, fold_count = False, cell.source.count("lab-for-")
            assert FOLD_START.findall(cell.source) == [current_group] * fold_count
            assert cell.source.count("\n\n</details>") >= fold_count


def test_outputs_need_no_kernel(file, notebook):
    assert "widgets" not in notebook.metadata
    assert list_displayed(list_outputs(notebook), frontend.WIDGET_MIME_TYPE) == []
    assert all(output.get("data") != {} for output in list_outputs(notebook))
    assert file.stat().st_size <= MAX_FILE_BYTES


def test_lesson_displays_a_replay_in_the_players_current_format(notebook):
    replays = list_displayed(list_outputs(notebook), replay.MIME_TYPE)
    assert msgspec.convert(replays, list[ReplayData])


def test_lesson_displays_a_timeline(notebook):
    figures = [
        output for output in list_outputs(notebook) if list_displayed([output], "image/svg+xml")
    ]
    assert figures
    assert all(METADATA_KEY in figure.metadata for figure in figures)


def test_lesson_has_a_test_module_that_reads_only_existing_cells(file, notebook):
    (test_file,) = ROOT.glob(f"tests/lessons/test_{file.name[:2]}_*.py")
    cell_ids = {
        node.slice.value
        for node in ast.walk(ast.parse(test_file.read_text()))
        if isinstance(node, ast.Subscript) and ast.unparse(node.value) == "lesson"
    }
    assert cell_ids
    assert cell_ids <= {cell.id for cell in notebook_runner.get_code_cells(notebook)}


def test_outputs_contain_no_absolute_path(file):
    paths = re.findall(r"(?<![\w.:/])/(?:home|Users|root|work|tmp|var|opt)/\S*", file.read_text())
    assert paths == []


def test_relative_links_resolve(file):
    targets = re.findall(r"\]\(([^):#]+)(?:#[^)]*)?\)", file.read_text())
    assert [target for target in targets if not (file.parent / target).exists()] == []


def test_every_finding_refers_to_an_existing_lesson():
    assert {kind.lesson for kind in KINDS.values()} <= {file.stem for file in LESSON_FILES}
