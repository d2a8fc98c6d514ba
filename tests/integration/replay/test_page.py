"""The file that `--plot run.html` writes, in a real browser."""

import contextlib
import os
from unittest.mock import patch

import pytest
from click.testing import CliRunner
from playwright.sync_api import expect

from lab.cli.main import command_group
from tests.integration.replay.scenarios import TASKS_FILE
from tests.unit.report.saved_runs import ALL_FINDINGS_FILE
from tools.harness.browser import launch_chromium, list_serious_violations

pytestmark = pytest.mark.slow
CURRENT_LINE = ".lab-replay [aria-current=step]"


@pytest.fixture(scope="module")
def page_files(tmp_path_factory):
    directory = tmp_path_factory.mktemp("répertoire with spaces")
    arguments_by_name = {
        "bare-except": ["run", "bare-except"],
        "markup": ["run", f"{TASKS_FILE}:show_markup", "--args", '["argument-value"]'],
        "format-1": ["show", str(ALL_FINDINGS_FILE)],
    }
    with patch.dict(os.environ, SERVICE_TOKEN="token-value"):
        for name, arguments in arguments_by_name.items():
            file = directory / f"{name}.html"
            result = CliRunner().invoke(command_group, [*arguments, "--plot", str(file)])
            assert file.exists(), result.output
    return {name: directory / f"{name}.html" for name in arguments_by_name}


@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as browser:
        yield browser


@pytest.fixture
def open_page(browser, page_files):
    """A function that opens a file. The test fails on any console error or other request."""
    problems = []
    with contextlib.ExitStack() as stack:

        def open_file(name, **options):
            page = stack.enter_context(browser.new_context(**options)).new_page()
            page.set_default_timeout(60_000)
            url = page_files[name].as_uri()
            page.on("console", problems.append)
            page.on("pageerror", problems.append)
            page.on("dialog", problems.append)
            page.on("request", lambda request: request.url == url or problems.append(request.url))
            page.goto(url)
            return page

        yield open_file
    assert problems == []


def step_until(page, kind, gesture):
    for _ in range(int(page.get_by_role("slider").get_attribute("max"))):
        gesture()
        if page.locator(".lab-replay").get_attribute("data-kind") == kind:
            return
    pytest.fail(f"No step has the kind {kind!r}.")


def test_buttons_step_to_the_handler_and_back(open_page):
    page = open_page("bare-except")
    button = page.get_by_role("button", name="Next step")
    position = button.bounding_box()
    step_until(page, "catch", button.click)
    expect(page.locator(CURRENT_LINE)).to_contain_text("except:")
    expect(page.locator(CURRENT_LINE)).to_contain_text("matched")
    expect(page.get_by_role("status")).to_contain_text("catches every BaseException")
    expect(page.locator(".lab-replay-frame", has_text="Timeout caught")).to_contain_text("lookup()")
    expect(page.locator(".lab-replay-timer")).to_contain_text("fired")
    expect(page.locator(".lab-replay-backend")).to_contain_text("PENDING")
    assert button.bounding_box() == position
    assert list_serious_violations(page, "html") == []
    page.get_by_role("button", name="Previous step").click()
    expect(page.locator(CURRENT_LINE)).to_contain_text("time.sleep(3)")


def test_arrow_keys_move_one_step_and_end_shows_the_result(open_page):
    page = open_page("bare-except", color_scheme="dark")
    slider = page.get_by_role("slider", name="Step")
    for key in "ArrowRight", "ArrowRight", "ArrowRight", "ArrowLeft":
        slider.press(key)
    expect(slider).to_have_value("2")
    step_until(page, "drop", lambda: slider.press("ArrowRight"))
    assert list_serious_violations(page, "html") == []
    expect(page.locator(".lab-replay")).to_have_css("background-color", "rgb(30, 33, 41)")
    slider.press("End")
    expect(page.locator(".lab-replay-backend")).to_contain_text("SUCCESS")
    expect(page.locator(".lab-replay-backend")).to_contain_text("page saved")


def test_play_advances_until_it_is_paused(open_page):
    page = open_page("bare-except")
    page.clock.install()
    page.reload()
    page.get_by_role("button", name="Play").click()
    page.clock.run_for(8000)
    page.get_by_role("button", name="Pause").click()
    index = page.get_by_role("slider").input_value()
    assert int(index) > 0
    page.clock.run_for(8000)
    expect(page.get_by_role("slider")).to_have_value(index)


def test_dragging_the_timeline_counts_the_timer_down(open_page):
    page = open_page("bare-except", viewport={"width": 1000, "height": 1000})
    box = page.locator(".lab-replay-timeline").bounding_box()
    page.mouse.move(box["x"] + box["width"] - 2, box["y"] + 20)
    page.mouse.down()
    countdowns = set()
    for percent in range(99, 0, -2):
        page.mouse.move(box["x"] + box["width"] * percent / 100, box["y"] + 20)
        countdowns.update(page.get_by_text("s left").all_inner_texts())
    assert len(countdowns) >= 2
    expect(page.get_by_role("slider")).to_have_value("0")


def test_phone_steps_by_touch_without_overflow_or_motion(open_page):
    viewport = {"width": 390, "height": 800}
    page = open_page("bare-except", viewport=viewport, has_touch=True, reduced_motion="reduce")
    height = page.evaluate("document.documentElement.scrollHeight")
    step_until(page, "propagate", page.get_by_role("button", name="Next step").tap)
    assert page.evaluate("document.getAnimations().length") == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.evaluate("document.documentElement.scrollHeight") == height
    step_until(page, "result", page.get_by_role("button", name="Next step").tap)
    expect(page.get_by_text("matches: a bare except: catches every BaseException")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollHeight") == height


def test_users_text_stays_text_and_nothing_private_is_in_the_file(open_page, page_files):
    page = open_page("markup")
    page.get_by_role("slider").press("End")
    expect(page.locator(".lab-replay-backend")).to_contain_text("</script><img src=x")
    expect(page.locator(".lab-replay-source")).to_contain_text("<b>bold</b>")
    assert page.locator("img, b").count() == 0
    content = page_files["markup"].read_text("utf-8")
    for private_text in str(TASKS_FILE.parents[3]), "token-value", "argument-value":
        assert private_text not in content


def test_every_step_of_every_run_of_format_1_draws(open_page):
    page = open_page("format-1")
    menu = page.get_by_role("combobox", name="One of 12 runs")
    assert list_serious_violations(page, "html") == []
    for index, label in enumerate(menu.get_by_role("option").all_text_contents()):
        menu.select_option(index=index)
        expect(page.locator(".lab-replay")).to_have_attribute("aria-label", f"Replay: {label}")
        page.get_by_role("button", name="Next step").evaluate(
            "button => { while (button.ariaDisabled !== 'true') button.click(); }"
        )
        expect(page.locator(".lab-replay")).to_have_attribute("data-kind", "result")


def test_static_timeline_is_shown_without_javascript_and_in_print(open_page):
    expect(open_page("bare-except", java_script_enabled=False).get_by_role("img")).to_be_visible()
    page = open_page("bare-except")
    expect(page.locator("#timeline")).to_be_hidden()
    page.emulate_media(media="print")
    expect(page.locator("#timeline")).to_be_visible()
