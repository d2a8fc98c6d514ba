"""The home page in Chromium, with a reader's gestures: controls, URLs, the puzzle and print."""

import io
import json
from urllib.parse import unquote

import pytest
from playwright.sync_api import expect
lazy from pypdf import PdfReader

from tests.docs.site.browser_checks import list_violations, record_errors
from tests.docs.site.constants import DESKTOP_VIEWPORT, HOME_PATH, PHONE_VIEWPORT
from tools.site.essay.experiments import EXPERIMENTS, PUZZLE_DEADLINES, PUZZLE_STEP_SECONDS
from tools.site.essay.figures import FIGURES

pytestmark = pytest.mark.slow
PLAYGROUND_URL = "./?playground={}#playground"


@pytest.fixture(scope="module")
def contexts(create_context):
    return {
        "desktop": create_context(viewport=DESKTOP_VIEWPORT),
        "phone": create_context(viewport=PHONE_VIEWPORT, has_touch=True, color_scheme="dark"),
        "no-javascript": create_context(viewport=DESKTOP_VIEWPORT, java_script_enabled=False),
    }


@pytest.fixture
def page(request, contexts):
    """A page that must log no error, except for a request that the test made fail."""
    with contexts[getattr(request, "param", "desktop")].new_page() as page:
        with record_errors(page) as errors:
            yield page
        assert [error for error in errors if "status of 503" not in error] == []


def use_contexts(*names):
    return pytest.mark.parametrize("page", names, indirect=True)


def get_section(page, section_id):
    return page.locator(f'[data-section="{section_id}"]')


def expect_recording(section, name, result):
    """Wait until the section shows `result`, and its player has the code of experiment `name`."""
    expect(section.locator(".lab-result")).to_contain_text(result)
    player = section.locator(".lab-player")
    expect(player).to_be_visible()
    for line in filter(None, EXPERIMENTS[name].functions.split("\n")):
        expect(player).to_contain_text(line.strip())


def get_deadline_point(page, deadline):
    """Return the viewport coordinates of `deadline` on the time axis of the puzzle's phases."""
    box = page.locator(".lab-phases").bounding_box()
    fraction = deadline / (PUZZLE_DEADLINES[-1] + PUZZLE_STEP_SECONDS)
    return box["x"] + box["width"] * fraction, box["y"] + box["height"] / 2


def open_puzzle(page):
    page.goto("./#puzzle")
    section = get_section(page, "puzzle")
    expect_recording(section, "deadline-0.8", "FAILURE")
    section.locator(".lab-track").scroll_into_view_if_needed()
    return section


@use_contexts("desktop", "phone", "no-javascript")
def test_the_first_screen_has_the_headline_a_figure_and_the_three_links(page):
    if page.viewport_size == DESKTOP_VIEWPORT:
        page.set_viewport_size({"width": 1280, "height": 720})
    page.goto(HOME_PATH)
    expect(page.get_by_role("heading", level=1)).to_be_in_viewport(ratio=1)
    links = page.get_by_role("navigation", name="Where to start").get_by_role("link")
    expect(links).to_contain_text(["In an incident?", "Lessons", "Workshop"])
    for link in links.all():
        expect(link).to_be_in_viewport(ratio=1)
    expect(get_section(page, "top").locator(".lab-figure")).to_be_in_viewport(ratio=0.85)


def test_scrolling_shows_one_replay_at_a_time_and_loads_it_on_demand(page):
    urls = []
    page.on("request", lambda request: urls.append(request.url))
    page.goto(HOME_PATH)
    expect(get_section(page, "top").locator(".lab-player")).to_be_visible()
    assert not any("deadline" in url or "prefork" in url for url in urls)
    for section_id in list(FIGURES)[1:]:
        page.mouse.wheel(0, page.locator(f"#{section_id}").bounding_box()["y"] - 100)
        expect(get_section(page, section_id).locator(".lab-player")).to_be_in_viewport(ratio=0.9)
        expect(page.locator(".lab-player:visible")).to_have_count(1)


@use_contexts("desktop", "phone")
def test_each_sections_control_changes_the_code_the_result_and_the_url(page):
    page.goto(HOME_PATH)
    for section_id, label, name, result in [
        ("workload", "CPU, then I/O", "mixed-none-hard-gevent", "Stopped late"),
        ("handler", "return in finally", "io-finally-hard-gevent", "False SUCCESS"),
        ("pool", "threads", "cpu-none-hard-threads", "Limit ignored"),
        ("limit", "soft", "io-exception-soft-prefork", "False SUCCESS"),
    ]:
        section = get_section(page, section_id)
        expect(section.get_by_role("group").filter(has=page.get_by_role("radio"))).to_have_count(1)
        section.get_by_role("radio", name=label).click()
        expect_recording(section, name, result)
        assert page.url.endswith(f"/lab/?{section_id}={name}#{section_id}")
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
    assert list_violations(page, "article") == []


def test_a_url_restores_its_combination_and_history_works(page):
    page.goto(PLAYGROUND_URL.format("c-reraise-soft-prefork"))
    section = get_section(page, "playground")
    expect_recording(section, "c-reraise-soft-prefork", "Stopped late")
    section.get_by_role("radio", name="prefork").focus()
    page.keyboard.press("ArrowRight")
    expect_recording(section, "c-reraise-soft-threads", "Limit ignored")
    page.get_by_role("link", name="FAILURE turns into SUCCESS").click()
    expect_recording(section, "cpu-bare-hard-prefork", "FAILURE, then SUCCESS")
    page.go_back()
    expect_recording(section, "c-reraise-soft-threads", "Limit ignored")
    page.go_back()
    expect_recording(section, "c-reraise-soft-prefork", "Stopped late")
    page.go_forward()
    page.reload()
    expect_recording(section, "c-reraise-soft-threads", "Limit ignored")
    expect(section.get_by_role("radio", name="threads")).to_be_checked()


def test_going_back_to_the_plain_url_restores_the_default(page):
    page.goto("./#handler")
    section = get_section(page, "handler")
    section.get_by_role("radio", name="bare except:").click()
    expect_recording(section, "io-bare-hard-gevent", "False SUCCESS")
    page.go_back()
    expect(section.locator(".lab-result")).to_contain_text("Stopped on time")
    expect(section.get_by_role("radio", name="none")).to_be_checked()


def test_a_cell_of_the_table_opens_its_recording_with_its_file_and_command(page):
    name = "mixed-finally-both-guard"
    page.goto(HOME_PATH)
    cell = page.locator(f'.lab-map a[href*="{name}"]')
    cell.click()
    expect_recording(get_section(page, "playground"), name, cell.get_attribute("title"))
    expect(cell).to_have_attribute("aria-current", "true")
    command = "celery-lab run tasks.py:send_report --pool gevent --guard"
    expect(page.locator(".lab-command")).to_have_text(command)
    source_url = page.get_by_role("link", name="tasks.py").get_attribute("href")
    assert unquote(source_url.partition(",")[2]) == EXPERIMENTS[name].source


@pytest.mark.parametrize("name", ["<b>io</b>", "io-none-hard-solo", "io-none-hard-gevent-x"])
def test_an_unknown_name_in_the_url_is_reported(page, name):
    page.goto(PLAYGROUND_URL.format(name))
    section = get_section(page, "playground")
    expect(section.get_by_role("alert")).to_contain_text(f"named “{name}”")
    expect_recording(section, FIGURES["playground"].name, "False SUCCESS")


def test_a_stale_response_does_not_replace_a_newer_one(page):
    held_routes = []
    page.route("**/cpu-none-hard-threads.json", lambda route: held_routes.append(route))
    page.goto("./#pool")
    section = get_section(page, "pool")
    section.get_by_role("radio", name="threads").click()
    section.get_by_role("radio", name="prefork").click()
    expect_recording(section, "cpu-none-hard-prefork", "Stopped on time")
    with page.expect_event("requestfinished", lambda request: "threads" in request.url):
        held_routes[0].continue_()
    # The page has handled that response by the time that a later request has completed.
    page.evaluate("fetch('./?later').then(response => response.text())")
    assert "Stopped on time" in section.locator(".lab-result").inner_text()


@pytest.mark.parametrize(
    "pattern", ["**/cpu-none-hard-threads.json", "**/player.js*", "**/player.css"]
)
def test_a_failed_load_is_reported_and_can_be_retried(page, pattern):
    page.route(pattern, lambda route: route.fulfill(status=503, body=json.dumps({})))
    page.goto("./#pool")
    section = get_section(page, "pool")
    section.get_by_role("radio", name="threads").click()
    expect(section.get_by_role("alert")).to_contain_text("could not be loaded")
    expect(section.locator(".lab-player, .lab-result").filter(visible=True)).to_have_count(0)
    page.unroute(pattern)
    section.get_by_role("button", name="Try again").click()
    expect_recording(section, "cpu-none-hard-threads", "Limit ignored")
    expect(section.get_by_role("alert")).to_have_count(0)


def test_the_puzzle_with_the_mouse(page):
    section = open_puzzle(page)
    history_length = page.evaluate("history.length")
    page.mouse.move(*get_deadline_point(page, 0.8))
    page.mouse.down()
    page.mouse.move(*get_deadline_point(page, 2.6), steps=5)
    expect_recording(section, "deadline-2.6", "Finished in time")
    page.mouse.move(*get_deadline_point(page, 1.6), steps=5)
    page.mouse.up()
    expect_recording(section, "deadline-1.6", "False SUCCESS")
    expect(section.get_by_text("Solved.")).to_be_visible()
    assert page.url.endswith("?puzzle=deadline-1.6#puzzle")
    assert page.evaluate("history.length") == history_length + 1
    assert list_violations(page, '[data-section="puzzle"]') == []


def test_the_puzzle_with_the_keyboard(page):
    section = open_puzzle(page)
    slider = section.get_by_role("slider", name="Time limit in seconds")
    for deadline, result in (
        (1, "Stopped on time"),
        (1.2, "Stopped on time"),
        (1.4, "False SUCCESS"),
    ):
        slider.press("ArrowRight")
        expect_recording(section, f"deadline-{deadline}", result)
    page.reload()
    expect(slider).to_have_value("1.4")
    expect(section.get_by_text("Solved.")).to_be_visible()


@use_contexts("phone")
def test_the_puzzle_by_touch(page):
    section = open_puzzle(page)
    session = page.context.new_cdp_session(page)
    for event_type, deadline in ("Start", 0.8), ("Move", 1.2), ("Move", 1.5), ("Move", 1.8):
        x, y = get_deadline_point(page, deadline)
        event = {"type": f"touch{event_type}", "touchPoints": [{"x": x, "y": y}]}
        session.send("Input.dispatchTouchEvent", event)
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    expect_recording(section, "deadline-1.8", "False SUCCESS")
    expect(section.get_by_text("Solved.")).to_be_in_viewport()


@use_contexts("no-javascript")
def test_without_javascript_each_section_has_a_timeline_of_every_value(page):
    page.goto(HOME_PATH)
    expect(page.locator(".lab-static img:visible")).to_have_count(len(FIGURES))
    expect(page.locator(".lab-essay input:visible")).to_have_count(0)
    description = get_section(page, "pool").locator("img").get_attribute("alt")
    assert description.count(" On ") == 4
    expect(get_section(page, "puzzle").get_by_text("ship_order")).to_be_visible()


@use_contexts("phone")
def test_print_has_static_timelines_in_place_of_the_players(page):
    page.goto("./#pool")
    expect(get_section(page, "pool").locator(".lab-player")).to_be_visible()
    text = " ".join(sheet.extract_text() for sheet in PdfReader(io.BytesIO(page.pdf())).pages)
    assert " ".join(text.split()).count("Recorded on Celery") == 1
    assert text.count("backend latency") == len(FIGURES) + 1
    page.emulate_media(media="print")
    expect(page.locator(".lab-player:visible, .lab-controls:visible")).to_have_count(0)
