import inspect
import re

import pytest
from celery.concurrency.base import apply_target

import lab

FUNCTION_NAME = "celery.concurrency.base:apply_target"


def test_source_shows_the_installed_definition_and_its_location():
    output = lab.source(FUNCTION_NAME)
    location, _, code = repr(output).partition("\n")
    assert location == f"# celery/concurrency/base.py, line {apply_target.__code__.co_firstlineno}"
    assert code == inspect.getsource(apply_target).rstrip()
    assert output._repr_mimebundle_() == {"text/markdown": f"````python\n{output!r}\n````"}


def test_source_excerpt_is_dedented_and_has_its_own_line_number():
    output = lab.source("celery.concurrency.gevent:apply_timeout", start="try:", end="with")
    location, *lines = repr(output).splitlines()
    assert lines == ["try:", "    with Timeout(timeout):"]
    module_lines = repr(lab.source("celery.concurrency.gevent")).splitlines()
    assert module_lines[int(location.split()[-1]) + 1].strip() == "with Timeout(timeout):"


def test_source_resolves_a_module_that_a_package_exports():
    assert repr(lab.source("lab.guard:install")).splitlines()[1].startswith("def install(")


@pytest.mark.parametrize("name", ["missing_module:run", "celery:missing", "time:sleep", "a b"])
def test_source_rejects_a_name_without_python_source(name):
    with pytest.raises(lab.LabError, match=f"^Cannot show the source of {name}: "):
        lab.source(name)


@pytest.mark.parametrize("parameter", ["start", "end"])
def test_source_rejects_text_that_no_line_contains(parameter):
    with pytest.raises(lab.LabError, match="has no line with 'absent'"):
        lab.source(FUNCTION_NAME, **{parameter: "absent"})


def test_table_merges_headings_formats_floats_and_escapes_html():
    output = lab.table([{"Pool": "<solo>", "Rate": 1234.567}, {"Pool": "gevent", "Count": 1000}])
    html = output._repr_mimebundle_()["text/html"]
    assert re.findall(r"<t[hd](?: [^>]*)?>([^<]*)<", html) == [
        *["Pool", "Rate", "Count"],
        *["&lt;solo&gt;", "1,234.57", ""],
        *["gevent", "", "1000"],
    ]
    lines = [line.split() for line in repr(output).splitlines()]
    assert lines[0] == ["Pool", "Rate", "Count"]
    assert lines[-2:] == [["<solo>", "1,234.57"], ["gevent", "1000"]]


def test_table_requires_a_row():
    with pytest.raises(lab.LabError, match="at least one row"):
        lab.table([])
