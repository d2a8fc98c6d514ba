"""Which code counts as the application's."""

import json

import pytest

from celery_timeout_agent.guard.frames import CodeScope
from tests.unit.guard.simulation import compile_function

FRAME_SOURCE = "import sys\ndef run(): return sys._getframe()"


@pytest.mark.parametrize(
    ("module_name", "file", "expected"),
    [
        ("reports", "/srv/app/reports.py", True),
        ("cells", "<cell 1>", True),
        ("shop.models", "/venv/site-packages/shop/models.py", True),
        ("shop.ledger", "/srv/app/shop/ledger.py", False),
        ("shopping", "/venv/site-packages/shopping.py", False),
        ("bs4.element", "/venv/site-packages/bs4/element.py", True),
        ("yaml", "/usr/lib/python3/dist-packages/yaml/__init__.py", False),
        ("json", json.__file__, False),
        ("posixpath", "<frozen posixpath>", False),
        ("celery.app.builtins", "/srv/celery/celery/app/builtins.py", False),
        ("_lab_agent.probe.lines", "/srv/lab/agent/probe/lines.py", False),
        ("celery_timeout_agent.task_helpers", "/venv/site-packages/agent/task_helpers.py", True),
    ],
)
def test_classification(module_name, file, expected):
    scope = CodeScope("shop", protect=("shop.ledger",), interruptible=("bs4", "celery"))
    assert scope.is_application(compile_function(module_name, FRAME_SOURCE, file)()) is expected


def test_generated_code_belongs_to_the_module_that_generated_it():
    get_frame = compile_function("orm", FRAME_SOURCE, "<string>")
    get_frame.__globals__["__file__"] = "/venv/site-packages/orm.py"
    assert not CodeScope("shop", (), ()).is_application(get_frame())
