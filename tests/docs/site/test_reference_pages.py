"""The API page and the command page, against the code that they describe."""

import dataclasses
import pkgutil
import re

import pytest
from click.testing import CliRunner

import lab
from lab.cli import exit_codes
from lab.cli.main import command_group
from lab.report import Outcome
from lab.runner import config
from tests.docs.site.api_page import API_PAGE_PATH, read_api_entries
from tools.harness import ROOT
from tools.site import recordings

API_ENTRIES = read_api_entries()
COMMAND_PAGE = (ROOT / "docs" / "reference" / "command.md").read_text("utf-8")


def list_attributes(documented):
    if documented is Outcome:  # Its constructor assigns most of its attributes.
        return dir(recordings.load_outcome("sleep", "gevent"))
    fields = dataclasses.fields(documented) if dataclasses.is_dataclass(documented) else []
    return [*dir(documented), *(field.name for field in fields)]


@pytest.mark.parametrize("path", API_ENTRIES)
def test_each_listed_object_and_member_exists(path):
    attributes = list_attributes(pkgutil.resolve_name(path))
    assert [member for member in API_ENTRIES[path] if member not in attributes] == []


@pytest.mark.parametrize("name", lab.__all__)
def test_each_exported_name_is_on_the_api_page(name):
    (path,) = (path for path in API_ENTRIES if path.endswith(f".{name}"))
    # `lab.page_url` wraps the documented function, and has its docstring.
    assert pkgutil.resolve_name(path).__doc__ == getattr(lab, name).__doc__


@pytest.mark.parametrize("name", ["DEFAULT_LATENCY_MS", "DEFAULT_MAX_SECONDS"])
def test_the_api_page_gives_the_value_of_a_named_default(name):
    text = " ".join(API_PAGE_PATH.read_text("utf-8").split())
    assert float(re.search(rf"`{name}` is (\d+)", text)[1]) == getattr(config, name)


def test_the_command_page_lists_every_exit_status():
    statuses = [value for value in vars(exit_codes).values() if isinstance(value, int)]
    assert list(map(int, re.findall(r"(?m)^\| (\d+) \|", COMMAND_PAGE))) == sorted(statuses)


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_the_documented_variable_prints_a_completion_script(shell):
    variable, value = re.search(rf"(\w+)=({shell}_\w+) celery-lab", COMMAND_PAGE).groups()
    result = CliRunner().invoke(command_group, env={variable: value})
    assert result.exit_code == 0
    assert f"{variable}={shell}_complete" in result.stdout
