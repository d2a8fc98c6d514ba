"""The directives, the cell renderer and the repository setting."""

import pytest
from bs4 import BeautifulSoup
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.exceptions import PluginError
from mkdocs.structure.files import Files
from mkdocs.structure.pages import Page

from tools.site import cells, repository
from tools.site.directives import expand_directives
from tools.site.page_context import PageContext, create_generated_file


@pytest.fixture
def context(tmp_path):
    config = MkDocsConfig()
    config.site_dir, config.use_directory_urls = str(tmp_path), True
    page = Page(None, create_generated_file("explain/x.md", "", config), config)
    return PageContext(page, Files([]), config)


def test_a_timeline_is_published_in_two_layouts_with_its_replay(context):
    html = expand_directives("<!-- timeline: sleep prefork gevent+guard -->", context)
    assert "On prefork: Stopped" in html
    assert "On gevent + guard: Stopped" in html
    assert [f'"../../{file.url}"' in html for file in context.files] == [True, True, True]


def test_generated_markdown_has_the_indentation_of_its_directive(context):
    markdown = "??? note\n    <!-- generated: tools.site.versions:render_tables -->"
    assert "\n    ## On prefork\n" in expand_directives(markdown, context)


def test_a_directive_inside_a_sentence_is_not_expanded(context):
    markdown = "Write `<!-- timeline: CASE POOL -->` on a line."
    assert expand_directives(markdown, context) == markdown


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [("slep gevent", "sleep"), ("sleep gevnt", "gevent"), ("sleep", "a pool")],
)
def test_an_invalid_timeline_directive_reports_the_page_and_a_hint(context, arguments, hint):
    with pytest.raises(PluginError, match=rf"explain/x\.md: .*{hint}"):
        expand_directives(f"<!-- timeline: {arguments} -->", context)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ('lab.predict("a", [1, 2])\nsecond = lab.predict("b", [1, 2])', True),
        ('lab.predict("a", [1, 2])\nlab.run(parse)', False),
        ("%%tasks\nlab.predict()", False),
        ("", False),
    ],
)
def test_has_only_predictions(source, expected):
    assert cells.has_only_predictions(source) == expected


def test_an_unsupported_output_type_fails_the_build(context):
    output = {"output_type": "display_data", "data": {"image/png": "", "text/plain": "<Figure>"}}
    cell = {"cell_type": "code", "source": "plot()", "outputs": [output]}
    element = BeautifulSoup("<div></div><div></div>", "html.parser")
    with pytest.raises(PluginError, match=r"explain/x\.md: cannot render .* image/png"):
        cells.render_cell(cell, element, context)


def test_repository_links_are_omitted_without_a_repository(monkeypatch, context):
    monkeypatch.delenv("LAB_REPOSITORY", raising=False)
    repository.configure_urls(context.config)
    assert (context.config.repo_url, repository.render_binder_link()) == (None, "")


def test_binder_opens_the_main_branch_by_default(monkeypatch):
    monkeypatch.setenv("LAB_REPOSITORY", "example/lab")
    monkeypatch.delenv("LAB_REF", raising=False)
    link = repository.render_binder_link()
    assert "/gh/example/lab/main?urlpath=lab/tree/my-lab/welcome.ipynb" in link


def test_a_url_is_rejected_as_a_repository_name(monkeypatch):
    monkeypatch.setenv("LAB_REPOSITORY", "https://github.com/example/lab")
    with pytest.raises(PluginError, match="owner/name"):
        repository.get_repository_name()
