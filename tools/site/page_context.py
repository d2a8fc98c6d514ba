"""The page that is being built: its relative URLs and its figures."""

import hashlib
import json
import re
from collections.abc import Mapping
from html import escape
from typing import Any, Literal, NamedTuple

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page
from mkdocs.utils import get_relative_url

from lab.rendering.timeline import NARROW, Timeline

# Below this width, the wide layout's text would shrink to under 10 px.
_NARROW_MEDIA_QUERY = "(max-width: 600px)"
_LESSON_CITATION = re.compile(r"See Lesson (\d+) \(([\w-]+)\.ipynb\)")


class PageContext(NamedTuple):
    page: Page
    files: Files
    config: MkDocsConfig

    def get_relative_url(self, site_path: str) -> str:
        """Return `site_path`, which is relative to the site's root, relative to this page."""
        return get_relative_url(site_path, self.page.url)

    def link_lesson_citations(self, html: str) -> str:
        """Replace each finding's citation of a notebook with a link to its page."""

        def render_link(match: re.Match[str]) -> str:
            url = self.get_relative_url(f"lessons/{match[2]}/")
            return f'See <a href="{url}">lesson {match[1]}</a>'

        return _LESSON_CITATION.sub(render_link, html)

    def render_timeline(self, timeline: Timeline) -> str:
        return self.render_picture(timeline.svg(), timeline.svg(NARROW), timeline.description)

    def render_picture(self, wide_svg: str, narrow_svg: str, alt_text: str) -> str:
        """Add a timeline's two layouts to the site, and return a `<picture>` that selects one."""
        return (
            '<picture class="lab-timeline">'
            f'<source media="{_NARROW_MEDIA_QUERY}" srcset="{self._add_svg(narrow_svg)}" '
            f"{_get_size_attributes(narrow_svg)}>"
            f'<img src="{self._add_svg(wide_svg)}" {_get_size_attributes(wide_svg)} '
            f'alt="{escape(alt_text)}" loading="lazy">'
            "</picture>"
        )

    def render_replay_mount(
        self,
        replay_data: Mapping[str, Any],
        static_html: str,
        step: Literal["start", "limit", "end"] = "start",
    ) -> str:
        """Add `Replay.to_json()` to the site, and return an element that becomes its player.

        `static_html` is shown until then, without JavaScript, and in print. The player opens at
        `step`.
        """
        url = self._add_hashed_file("replays", ".json", serialize_json(replay_data))
        attributes = f'class="lab-replay-mount" data-replay="{url}" data-step="{step}"'
        return f"<div {attributes}>{static_html}</div>"

    def _add_svg(self, svg: str) -> str:
        return self._add_hashed_file("timelines", ".svg", svg)

    def _add_hashed_file(self, directory: str, suffix: str, content: str) -> str:
        """Add `content` to the site under its hash, and return its relative URL."""
        digest = hashlib.sha256(content.encode()).hexdigest()[:12]
        site_path = f"assets/{directory}/{digest}{suffix}"
        if site_path not in self.files.src_uris:
            self.files.append(create_generated_file(site_path, content, self.config))
        return self.get_relative_url(site_path)


def serialize_json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def create_generated_file(site_path: str, content: str, config: MkDocsConfig) -> File:
    file = File(site_path, None, config.site_dir, config.use_directory_urls)
    file.content_string = content
    return file


def _get_size_attributes(svg: str) -> str:
    """Return `width` and `height`, which prevent a layout shift when the image loads."""
    return str(re.findall(r'width="\d+" height="\d+"', svg)[0])
