"""Publish notebooks/ as pages with the same markup and styles as the Markdown pages."""

import re
from html import escape
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import unquote

from bs4 import BeautifulSoup, Tag
from markdown.extensions.toc import nest_toc_tokens, slugify, unique
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File
from mkdocs.structure.pages import Page
from mkdocs.structure.toc import get_toc
lazy import nbformat
lazy from mkdocs_jupyter.plugin import NotebookFile

from lab.notebook.experiments import format_group_name
from lab.notebook.prediction_outputs import SCRIPT, STYLE
from tools.harness import ROOT
from tools.site import cells, folds, repository
from tools.site.page_context import PageContext, create_generated_file

_NOTEBOOK_DIRECTORY = ROOT / "notebooks"


def get_names_by_number() -> dict[int, str]:
    """Return each lesson's file name, without `.ipynb`, by its number."""
    paths = sorted(_NOTEBOOK_DIRECTORY.glob("[0-9][0-9]-*.ipynb"))
    return {int(path.stem[:2]): path.stem for path in paths}


def create_files(config: MkDocsConfig) -> list[File]:
    """Return the notebooks as pages under lessons/, and the script and style of questions."""
    files = [
        create_generated_file("assets/predictions.js", SCRIPT, config),
        create_generated_file("assets/predictions.css", STYLE, config),
    ]
    for name in get_names_by_number().values():
        file = File(f"lessons/{name}.ipynb", None, config.site_dir, config.use_directory_urls)
        notebook_file = NotebookFile(file, **config)
        notebook_file.abs_src_path = str(_NOTEBOOK_DIRECTORY / f"{name}.ipynb")
        files.append(notebook_file)
    return files


def is_lesson(page: Page) -> bool:
    return page.file.src_uri.endswith(".ipynb")


def render_lesson(notebook_html: str, context: PageContext) -> str:
    """Return the page's content, and set its title and table of contents.

    `notebook_html` is the output of notebook.html.j2.
    """
    file_name = PurePosixPath(context.page.file.src_uri).name
    lesson_number = int(file_name[:2])
    notebook = nbformat.read(_NOTEBOOK_DIRECTORY / file_name, as_version=4)
    cell_elements = BeautifulSoup(notebook_html, "html.parser").find_all("div", recursive=False)
    parts, group = [], ""
    for cell, element in zip(notebook.cells, cell_elements, strict=True):
        if cell.cell_type == "code" and cells.has_only_predictions(cell.source):
            group = format_group_name(file_name, cell.id)
        parts.append(cells.render_cell(cell, element, context, group))
    document = BeautifulSoup("\n".join(parts), "html.parser")
    folds.merge_folds(document)
    folds.unfold_one_figure(document)
    _rewrite_links(document, context)
    _restyle_code_blocks(document)
    _restyle_tables(document)
    toc_tokens = _add_heading_anchors(document)
    context.page.toc = get_toc(nest_toc_tokens(toc_tokens))
    context.page.title = f"{lesson_number}. {toc_tokens[0]['name']}"
    actions = BeautifulSoup(_render_actions(file_name, lesson_number), "html.parser")
    document.find_all("h1")[0].insert_after(actions)
    return str(document)


def _render_actions(file_name: str, lesson_number: int) -> str:
    links = [f'<a href="{file_name}" download>Download the notebook</a>']
    if binder_url := repository.get_binder_url(f"lessons/{file_name}"):
        links.insert(0, f'<a href="{binder_url}">Launch on Binder</a>')
    note = f"<span>Lesson {lesson_number}. The outputs are recordings of a real run.</span>"
    switch = '<span class="lab-switch-mount"></span>'
    return f'<p class="lab-actions" data-search-exclude>{note}{switch}{"".join(links)}</p>'


def _rewrite_links(document: Tag, context: PageContext) -> None:
    """Convert notebook file names to page URLs, and Jupyter's heading anchors to the site's."""
    for link in document.find_all("a", href=True):
        if match := re.fullmatch(r"(?:([\w-]+)\.ipynb)?(?:#(.+))?", str(link["href"])):
            url = context.get_relative_url(f"lessons/{match[1]}/") if match[1] else ""
            link["href"] = url + (f"#{slugify(unquote(match[2]), '-')}" if match[2] else "")


def _restyle_code_blocks(document: BeautifulSoup) -> None:
    """Material styles, scrolls and copies only a `<code>` inside a `<pre>`."""
    for block in document.find_all(class_="highlight-ipynb"):
        block["class"] = "highlight"
    for block in document.find_all("pre"):
        if not block.find("code"):
            block.name = "code"
            block.wrap(document.new_tag("pre"))


def _restyle_tables(document: Tag) -> None:
    """Material styles only a `<table>` with no class."""
    for table in document.find_all("table", class_=True):
        del table["class"]


def _add_heading_anchors(document: BeautifulSoup) -> list[dict[str, Any]]:
    """Replace Jupyter's permalinks with Material's, and return a token for each heading."""
    toc_tokens: list[dict[str, Any]] = []
    used_ids: set[str] = set()
    for link in document.find_all("a", class_="anchor-link"):
        heading = link.parent
        assert heading is not None
        link.extract()
        text = heading.get_text()
        heading["id"] = anchor = unique(slugify(text, "-"), used_ids)
        attributes = {"class": "headerlink", "href": f"#{anchor}", "title": "Permanent link"}
        heading.append(document.new_tag("a", attrs=attributes, string="¶"))
        name = escape(text, quote=False)
        toc_tokens.append({"level": int(heading.name[1]), "id": anchor, "name": name})
    return toc_tokens
