"""The learner's files and the site's pages, which are generated from the catalog."""

import re
from pathlib import Path

import nbformat

from lab.workshop import services
from lab.workshop.catalog import EXERCISES, split_docstring
from lab.workshop.workspace.progress import compute_fingerprint
from lab.workshop.workspace.service_reference import render_service_reference
from tests.unit.workshop.workspaces import get_exercise_files
from tools.harness import ROOT
from tools.measurements.incident_logs import INCIDENT
from tools.site import exercise_pages


def test_notebook_has_each_starter_and_no_broken_link():
    files = get_exercise_files()
    notebook = nbformat.reads(files["exercises.ipynb"].decode(), as_version=4)
    nbformat.validate(notebook)
    sources = {cell.id: cell.source for cell in notebook.cells}
    for exercise in EXERCISES:
        assert sources[exercise.name].partition("\n")[2] == files[exercise.file].decode().rstrip()
    lesson_paths = {f"lessons/{file.name}" for file in ROOT.glob("notebooks/*.ipynb")}
    markdown = "".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    assert set(re.findall(r"\]\((.+?)\)", markdown)) <= {*files, *lesson_paths}


def test_exercise_files_contain_no_hint_or_linter_comment():
    text = b"".join(get_exercise_files().values()).decode()
    assert "noqa" not in text
    assert "on purpose" not in text
    assert not any(hint in text for exercise in EXERCISES for hint in exercise.hints)


def test_site_collapses_hints_and_solutions():
    page = exercise_pages.render_exercises()
    visible_text = re.sub(r"(?s)<details.*?</details>", "", page)
    for exercise in EXERCISES:
        assert split_docstring(exercise.starter)[1] in visible_text
        for answer in (*exercise.hints, *split_docstring(exercise.solution)):
            assert answer in page
            assert answer not in visible_text


def test_every_imported_service_is_documented():
    sources = "".join(exercise.starter + exercise.solution for exercise in EXERCISES)
    imported_names = ", ".join(re.findall(r"services import (.*)", sources)).split(", ")
    assert set(imported_names) <= set(services.__all__)
    reference = render_service_reference()
    assert all(f"`{name}" in reference for name in services.__all__)


def test_incident_handouts_match_the_starter_and_show_all_three_faults():
    handouts = {Path(path).name: text for path, text in INCIDENT.handouts.items()}
    assert compute_fingerprint(INCIDENT.starter) in handouts["states.txt"], (
        "The starter has changed. Run: python -m tools.measurements.incident_logs"
    )
    assert "ready" in handouts["cpu-worker-log.txt"]
    assert "received" not in handouts["cpu-worker-log.txt"]
    assert "site/about is gone" in handouts["io-worker-log.txt"]
    assert handouts["io-worker-log.txt"].count("site/archive stored") >= 2
    assert handouts["io-worker-log.txt"].count("site/pricing stored") == 2
    assert not re.search(r"""["' ]/\w+/""", "".join(handouts.values()))
