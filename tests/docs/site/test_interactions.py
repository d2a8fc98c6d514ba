"""What a reader does on the site, in Chromium: search, predict, explore, switch scheme, print."""

import io

import pytest
from playwright.sync_api import expect
lazy from matplotlib.image import imread
lazy from pypdf import PdfReader

from lab import cases
from lab.polling import wait_until
from tests.docs.site.constants import DESKTOP_VIEWPORT, HOME_PATH, PHONE_VIEWPORT
from tools.site import recordings

pytestmark = pytest.mark.slow
MAX_TAB_COUNT = 60
VISIBLE_RUN_SELECTOR = ".lab-runs > section:visible"
with_and_without_javascript = pytest.mark.parametrize(
    "page", [True, False], ids=["javascript", "no-javascript"], indirect=True
)


@pytest.fixture(scope="module")
def contexts(create_context):
    """A context with JavaScript and one without. Tests share them for their HTTP caches."""
    return {
        enabled: create_context(viewport=DESKTOP_VIEWPORT, java_script_enabled=enabled)
        for enabled in (True, False)
    }


@pytest.fixture
def page(request, contexts):
    with contexts[getattr(request, "param", True)].new_page() as page:
        yield page


def press_tab_until_focused(page, locator):
    element = locator.element_handle()
    for _ in range(MAX_TAB_COUNT):
        page.keyboard.press("Tab")
        if element.evaluate("element => element === document.activeElement"):
            return
    pytest.fail(f"{locator} has no focus after {MAX_TAB_COUNT} presses of Tab.")


def test_search_finds_a_lesson_and_a_case(page, site_directory):
    errors = []
    page.on("pageerror", lambda error: errors.append(error))
    index_path = site_directory / "search" / "search_index.json"
    page.route("**/search_index.json", lambda route: route.fulfill(path=index_path))
    page.goto(HOME_PATH)
    search_box = page.get_by_role("textbox", name="Search")
    search_box.fill("bare except")
    search_box.press("End")  # Material reads the query on `keyup`.
    for path in "lessons/04-who-catches-the-timeout/", "explorer/bare-except/":
        expect(page.locator(f'.md-search-result a[href*="{path}"]').first).to_be_visible()
    assert errors == []


@with_and_without_javascript
def test_explorer_with_the_mouse(page):
    page.goto("explorer/")
    cell_count = len(cases.list_names()) * len(recordings.COLUMNS)
    expect(page.locator(".lab-grid a.lab-cell:visible")).to_have_count(cell_count)
    cell = page.locator('.lab-grid a[href="bare-except/#threads"]')
    expect(cell).to_contain_text("SUCCESS")
    cell.click()
    page.wait_for_url("explorer/bare-except/#threads")
    visible_run = page.locator(VISIBLE_RUN_SELECTOR)
    expect(visible_run.locator(".lab-replay-mount")).to_be_in_viewport()
    expect(visible_run).to_contain_text("limit-ignored")
    page.locator("#gevent").click()
    expect(visible_run).to_contain_text("timeout-swallowed")
    figure = visible_run.get_by_role("img", name="Ran 4")
    expect(figure).to_be_visible()
    page.go_back()
    expect(visible_run).to_have_attribute("aria-label", "On threads")


def test_explorer_with_the_keyboard(page):
    page.goto("explorer/")
    press_tab_until_focused(page, page.locator('.lab-grid a[href="sleep/#prefork"]'))
    page.keyboard.press("Enter")
    page.wait_for_url("explorer/sleep/#prefork")
    visible_run = page.locator(VISIBLE_RUN_SELECTOR)
    expect(visible_run).to_have_attribute("aria-label", "On prefork")
    press_tab_until_focused(page, page.locator("#gevent-guard"))
    page.keyboard.press("Enter")
    expect(visible_run).to_have_attribute("aria-label", "On gevent + guard")


def test_the_toggle_overrides_the_system_color_scheme_in_a_timeline(create_context):
    def measure_brightness():
        return imread(io.BytesIO(image.screenshot()))[..., :3].mean()

    # The toggle writes to local storage, so this test has its own context.
    with create_context(color_scheme="light", viewport=PHONE_VIEWPORT) as context:
        page = context.new_page()
        page.goto(HOME_PATH)
        image = page.locator(".lab-timeline img").first
        expect(image).to_have_js_property("naturalWidth", 350)
        assert measure_brightness() > 0.7
        page.get_by_title("Switch to dark mode").click()
        expect(page.locator("body")).to_have_attribute("data-md-color-scheme", "slate")
        assert wait_until(lambda: measure_brightness() < 0.3, 60)


def test_the_cheat_sheet_prints_on_one_page(page):
    page.goto("cheat-sheet/")
    page_counts = {
        paper_format: len(PdfReader(io.BytesIO(page.pdf(format=paper_format))).pages)
        for paper_format in ("A4", "Letter")
    }
    assert page_counts == {"A4": 1, "Letter": 1}
