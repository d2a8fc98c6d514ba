"""Parse the mkdocstrings blocks of docs/reference/api.md."""

import re

import yaml

from tools.harness import ROOT

API_PAGE_PATH = ROOT / "docs" / "reference" / "api.md"


def read_api_entries():
    """Return the listed members of each documented object, by the object's dotted path."""
    markdown = API_PAGE_PATH.read_text("utf-8")
    return {
        path: yaml.safe_load(block)["options"]["members"] if block else []
        for path, block in re.findall(r"(?m)^::: (\S+)\n((?: +.*\n)*)", markdown)
    }
