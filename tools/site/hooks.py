"""The MkDocs event handlers."""

import sys
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import Files
from mkdocs.structure.pages import Page

# MkDocs loads this file by path, so the repository's root is not on `sys.path`.
sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from lab.rendering.replay import PLAYER_SCRIPT, PLAYER_STYLE
from tools.site import directives, explorer, lessons, repository
from tools.site.essay import figures
from tools.site.page_context import PageContext, create_generated_file


def on_config(config: MkDocsConfig) -> None:
    repository.configure_urls(config)


def on_files(files: Files, config: MkDocsConfig) -> None:
    for path in PLAYER_SCRIPT, PLAYER_STYLE:
        content = path.read_text("utf-8")
        files.append(create_generated_file(f"assets/player/{path.name}", content, config))
    for module in lessons, explorer, figures:
        for file in module.create_files(config):
            files.append(file)


def on_page_markdown(markdown: str, page: Page, config: MkDocsConfig, files: Files) -> str:
    if lessons.is_lesson(page):
        return markdown
    return directives.expand_directives(markdown, PageContext(page, files, config))


def on_page_content(html: str, page: Page, config: MkDocsConfig, files: Files) -> str:
    context = PageContext(page, files, config)
    if lessons.is_lesson(page):
        html = lessons.render_lesson(html, context)
    else:
        html = directives.expand_essay_directives(html, context)
    return context.link_lesson_citations(html)
