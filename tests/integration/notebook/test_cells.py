"""Tasks from `%%tasks` cells, on live workers."""

import pytest

import lab


def test_existing_proxy_runs_the_latest_definition_of_a_task_and_its_dependencies(define_tasks):
    task = define_tasks("def helper(): return 'old'\n@app.task\ndef work(): return 'superseded'")
    define_tasks("@app.task\ndef work(): return helper()")
    assert lab.run(task).result == "old"
    define_tasks("def helper(): return 'new'")
    assert lab.run(task).result == "new"


def test_import_error_names_its_cell_and_does_not_affect_other_cells(define_tasks):
    valid = define_tasks("@app.task\ndef valid(): pass")
    invalid = define_tasks("import no_such_module\n@app.task\ndef invalid(): pass")
    with pytest.raises(lab.LabError, match=r'(?s)"<cell 2>", line 1.*no_such_module'):
        lab.run(invalid)
    assert lab.run(valid).state == "SUCCESS"
