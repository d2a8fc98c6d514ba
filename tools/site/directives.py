"""Three directives for Markdown pages, each on a line of its own.

`<!-- generated: package.module:function -->` becomes the Markdown that the function returns.
`<!-- timeline: CASE POOL [POOL...] -->` becomes the replay of a reference case, over its timeline.
`<!-- essay: FIGURE -->` becomes the controls and the figure of a section of the home page.
"""

import pkgutil
import re
import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from mkdocs.exceptions import PluginError

from lab import LabError, Report
from lab.rendering.replay import Replay
from tools.site import recordings
from tools.site.essay import figures
from tools.site.page_context import PageContext


def expand_directives(markdown: str, context: PageContext) -> str:
    with _report_errors(context):
        # `generated` comes first, because its output can contain `timeline` directives.
        markdown = _replace_directive("generated", markdown, _call_generator)
        return _replace_directive(
            "timeline", markdown, lambda arguments: _render_timeline(arguments, context)
        )


def expand_essay_directives(html: str, context: PageContext) -> str:
    """This runs on the page's HTML, because Markdown would split a form or a listing."""
    with _report_errors(context):
        return _replace_directive("essay", html, lambda name: figures.render_figure(name, context))


@contextmanager
def _report_errors(context: PageContext) -> Iterator[None]:
    try:
        yield
    except LabError as error:
        raise PluginError(f"{context.page.file.src_uri}: {error}") from None


def _replace_directive(name: str, markdown: str, render: Callable[[str], str]) -> str:
    pattern = re.compile(rf"^([ \t]*)<!-- {name}: *(.+?) *-->[ \t]*$", re.MULTILINE)
    return pattern.sub(lambda match: textwrap.indent(render(match[2]), match[1]), markdown)


def _call_generator(qualified_name: str) -> str:
    generate_markdown: Callable[[], str] = pkgutil.resolve_name(qualified_name)
    return generate_markdown()


def _render_timeline(arguments: str, context: PageContext) -> str:
    case, *columns = arguments.split()
    if not columns:
        raise LabError(f"Name a pool, as in <!-- timeline: {case} gevent -->.")
    outcomes = [recordings.load_outcome(case, column) for column in columns]
    picture = context.render_timeline(Report(outcomes).timeline())
    mount = context.render_replay_mount(Replay(outcomes).to_json(), picture, "limit")
    url = context.get_relative_url(f"explorer/{case}/")
    link = f'<a href="{url}#{recordings.get_anchor(columns[0])}">{case}</a>'
    caption = f"<figcaption>A recording of the reference case {link}.</figcaption>"
    return f'<figure class="lab-recording">{mount}{caption}</figure>'
