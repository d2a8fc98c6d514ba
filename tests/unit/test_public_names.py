import inspect
import json
import subprocess
import sys

import lab
from lab.pytest_plugin import CeleryLab
from lab.session import WorkerSession
from tools.harness import ROOT


def test_released_names_are_exported():
    released_names = """LabError Report Worker bar_chart burn effect interact line_chart load
        page_url predict run scratch source table workers"""
    assert lab.__all__ == dir(lab) == released_names.split()
    assert [getattr(lab, name).__name__ for name in lab.__all__] == lab.__all__


def test_import_loads_no_other_module_of_the_lab_or_celery():
    script = "import sys, lab; print([m for m in sys.modules if m.startswith(('lab.', 'celery'))])"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


def describe_member(owner, name, is_callable):
    """Return the member's parameters as members.json spells them, or None for an attribute."""
    member = getattr(owner, name)
    if not is_callable:
        return None
    parameters = inspect.signature(member).parameters.values()
    return ", ".join(
        item.name if item.default is item.empty else f"{item.name}={item.default!r}"
        for item in parameters
        if item.name != "self"
    )


def test_released_members_keep_their_names_and_parameters():
    report = lab.load(ROOT / "recordings/explorer/bare-except.json")
    owners = {
        "lab": lab,
        "session": WorkerSession,
        "report": report,
        "outcome": report[0],
        "task": report[0].main,
        "finding": report[0].findings[0],
        "timeline": report.timeline(),
        "fixture": CeleryLab,
    }
    released = json.loads((ROOT / "tests/fixtures/api_page/members.json").read_bytes())
    assert released == {
        owner: {
            name: describe_member(owners[owner], name, parameters is not None)
            for name, parameters in members.items()
        }
        for owner, members in released.items()
    }
