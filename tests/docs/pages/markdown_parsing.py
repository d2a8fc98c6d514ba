"""Extract the parts of a documentation page that tests run or check."""

import re

from tools.harness import ROOT

DOCS_DIRECTORY = ROOT / "docs"


def read_page(page):
    return (DOCS_DIRECTORY / page).read_text()


def extract_titled_blocks(page):
    """Return the code blocks that have a title, by title."""
    pattern = r'^```\w+ title="(.+?)"\n(.*?)^```'
    return dict(re.findall(pattern, read_page(page), re.M | re.S))


def extract_sections(page):
    """Return the text under each heading that has an explicit anchor, by anchor."""
    pattern = r"^#+ [^\n]*\{#([\w-]+)\}\n(.*?)(?=^#|\Z)"
    return dict(re.findall(pattern, read_page(page), re.M | re.S))
