"""The player on the site's pages: stepping, loading on demand, and the size of a first load."""

import gzip
import re
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.docs.site.browser_checks import list_violations, record_errors
from tests.docs.site.constants import DESKTOP_VIEWPORT, LESSON_NAMES, PHONE_VIEWPORT

pytestmark = pytest.mark.slow
MAX_FIRST_LOAD_BYTES = 80_000
THEME_PATH = re.compile(r"/lab/(assets/(javascripts|stylesheets)|search)/")


@pytest.fixture(scope="module")
def context(create_context):
    return create_context(viewport=DESKTOP_VIEWPORT, has_touch=True)


@pytest.fixture
def page(context):
    with context.new_page() as page:
        yield page


@pytest.mark.parametrize("gesture", ["click", "tap", "arrow key"])
def test_stepping_through_bare_except_reaches_the_handlers_line(page, gesture):
    if gesture == "tap":
        page.set_viewport_size(PHONE_VIEWPORT)
    with record_errors(page) as errors:
        page.goto("explorer/bare-except/")
        player = page.locator(".lab-replay:visible")
        current_line = player.locator("[aria-current=step]")
        expect(player).to_have_attribute("data-kind", "limit")
        slider = player.get_by_role("slider", name="Step")
        for _ in range(int(slider.get_attribute("max"))):
            if gesture == "arrow key":
                slider.press("ArrowRight")
            else:
                getattr(player.get_by_role("button", name="Next step"), gesture)()
            if player.get_attribute("data-kind") == "catch":
                break
        expect(current_line).to_contain_text("except:")
        expect(current_line).to_be_in_viewport()
        expect(player.get_by_role("status")).to_contain_text("catches Timeout")
        expect(page.locator(".lab-timeline:visible")).to_have_count(0)
        assert list_violations(page, "article") == []
    assert errors == []


def test_only_the_selected_runs_replay_is_loaded(page):
    urls = []
    page.on("request", lambda request: urls.append(request.url))
    page.goto("explorer/bare-except/#prefork")
    expect(page.get_by_role("group", name="Replay: bare-except, prefork")).to_be_visible()
    assert sum("/replays/" in url for url in urls) == 1
    page.locator("#threads").click()
    expect(page.get_by_role("group", name="Replay: bare-except, threads")).to_be_visible()


def test_a_failed_load_keeps_the_timeline_and_can_be_retried(page):
    page.route("**/replays/*", lambda route: route.abort())
    page.goto("explorer/sleep/")
    region = page.get_by_role("region", name="On gevent", exact=True)
    expect(region.get_by_role("alert")).to_contain_text("could not be loaded")
    expect(region.locator(".lab-timeline:visible")).to_have_count(1)
    page.unroute("**/replays/*")
    region.get_by_role("button", name="Try again").click()
    expect(region.get_by_role("button", name="Next step")).to_be_visible()
    page.emulate_media(media="print")
    expect(region.get_by_role("button", name="Next step")).to_be_hidden()
    expect(region.locator(".lab-timeline:visible")).to_have_count(1)


def test_a_lessons_first_load_is_small(page, site_directory):
    paths, sizes = set(), {}
    page.on("request", lambda request: paths.add(urlsplit(request.url).path))
    for name in LESSON_NAMES:
        paths.clear()
        page.goto(f"lessons/{name}/", wait_until="networkidle")
        files = [
            site_directory.parent / re.sub("/$", "/index.html", path)[1:]
            for path in paths
            if not THEME_PATH.match(path)
        ]
        assert site_directory / "assets" / "replay-mounts.js" in files
        sizes[name] = sum(len(gzip.compress(file.read_bytes())) for file in files)
    assert {name: size for name, size in sizes.items() if size > MAX_FIRST_LOAD_BYTES} == {}
