"""Every page in Chromium: console errors, requests to other hosts, overflow and accessibility."""

import pytest

from lab import cases
from tests.docs.site.browser_checks import list_violations, record_errors
from tests.docs.site.constants import (
    DESKTOP_VIEWPORT,
    HOME_PATH,
    LESSON_NAMES,
    LESSON_PATH,
    PHONE_VIEWPORT,
)
from tools.harness import ROOT

pytestmark = pytest.mark.slow

# These two have all of the theme's header, sidebars and footer, so they are audited in full.
THEME_PATHS = [HOME_PATH, LESSON_PATH]
# One page for each other kind of content. Only its `<article>` is audited.
CONTENT_PATHS = [
    "lessons/15-choosing-a-pool/",
    "explorer/",
    "explorer/bare-except/#prefork",
    "versions/",
    "explain/lineage/",
    "symptoms/",
    "workshop/exercises/",
    "reference/api/",
    "reference/command/",
]
# The axe rules whose result depends on the color scheme or on the width.
STYLE_RULES = ["color-contrast", "link-in-text-block", "scrollable-region-focusable"]

EXPAND_AND_GET_WIDTH = """() => {
    document.querySelectorAll("details").forEach(details => details.open = true);
    return document.documentElement.scrollWidth;
}"""
REPLACE_ARTICLE = """async url => {
    const html = await (await fetch(url)).text();
    const article = new DOMParser().parseFromString(html, "text/html").querySelector("article");
    document.querySelector("article").replaceWith(article);
}"""


def list_unaudited_paths():
    """Return the URL path of each Markdown page that axe does not audit."""
    docs_directory = ROOT / "docs"
    names = [path.relative_to(docs_directory) for path in docs_directory.rglob("*.md")]
    paths = {f"{name.parent if name.stem == 'index' else name.with_suffix('')}/" for name in names}
    return sorted(paths - {*THEME_PATHS, *CONTENT_PATHS})


@pytest.fixture(scope="module")
def page(create_context):
    return create_context(color_scheme="dark").new_page()


@pytest.fixture
def errors(page):
    with record_errors(page) as messages:
        yield messages


def assert_fits_phone(page, path):
    page.set_viewport_size(PHONE_VIEWPORT)
    assert page.goto(path).ok
    assert page.evaluate(EXPAND_AND_GET_WIDTH) <= PHONE_VIEWPORT["width"]


def list_scheme_violations(page, color_scheme, selector, rules=None):
    page.evaluate("scheme => document.body.dataset.mdColorScheme = scheme", color_scheme)
    return list_violations(page, selector, rules)


@pytest.mark.parametrize("path", THEME_PATHS + CONTENT_PATHS)
def test_page_fits_a_phone_and_has_no_errors_or_serious_axe_violations(page, errors, path):
    assert_fits_phone(page, path)
    selector, phone_rules = ("html", None) if path in THEME_PATHS else ("article", STYLE_RULES)
    assert list_scheme_violations(page, "slate", selector, phone_rules) == []
    page.set_viewport_size(DESKTOP_VIEWPORT)
    assert list_scheme_violations(page, "default", selector) == []
    if path in THEME_PATHS:
        assert list_scheme_violations(page, "slate", selector, STYLE_RULES) == []
    assert errors == []


@pytest.mark.parametrize("path", list_unaudited_paths())
def test_page_fits_a_phone_and_has_no_errors(page, errors, path):
    assert_fits_phone(page, path)
    assert errors == []


@pytest.mark.parametrize(
    ("section", "names"),
    [("explorer", cases.list_names()), ("lessons", LESSON_NAMES)],
    ids=["explorer", "lessons"],
)
def test_every_generated_page_fits_a_phone(page, errors, section, names):
    """The pages of a section differ only in their `<article>`, so they share one page load."""
    assert_fits_phone(page, f"{section}/{names[0]}/")
    widths = {}
    for name in names:
        page.evaluate(REPLACE_ARTICLE, f"../{name}/")
        widths[name] = page.evaluate(EXPAND_AND_GET_WIDTH)
    assert {name: width for name, width in widths.items() if width > PHONE_VIEWPORT["width"]} == {}
    assert errors == []
