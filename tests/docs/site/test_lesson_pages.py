"""A reader predicts, skips, reveals, searches and prints a lesson on the site, in Chromium."""

import io

import pytest
from playwright.sync_api import expect
lazy from pypdf import PdfReader

from tests.docs.site.constants import LESSON_PATH
from tools.harness.browser import list_serious_violations

pytestmark = pytest.mark.slow
FIRST_EXPLANATION = "Read the timeline from the top"
SECOND_EXPLANATION = "Stopped at 1 s, with nothing saved"


@pytest.fixture(scope="module")
def context(create_context):
    return create_context()


@pytest.fixture
def page(context):
    """Lesson 1, with nothing remembered. The site's content security policy logs other hosts."""
    page, errors = context.new_page(), []
    page.on("console", lambda entry: entry.type == "error" and errors.append(entry.text))
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.goto(LESSON_PATH)
    page.get_by_role("switch").wait_for()
    yield page
    page.evaluate("localStorage.clear()")
    page.close()
    assert errors == []


def find_question(page, text):
    return page.get_by_role("group", name=text)


def test_running_scores_and_locks_the_picks_and_a_reload_keeps_them(page):
    duration = find_question(page, "How long does the body run?")
    duration.get_by_label("About 1 s").click()
    page.get_by_label("FAILURE", exact=True).click()
    page.reload()
    expect(duration.get_by_label("About 1 s")).to_be_checked()
    expect(page.get_by_text(FIRST_EXPLANATION)).to_be_hidden()
    page.get_by_text("Run it and reveal").first.click()
    for _ in range(2):
        expect(page.locator(".lab-answer .lab-feedback")).to_have_text(
            ["✗You chose “About 1 s”.", "✓You predicted it."]
        )
        expect(duration.get_by_label("About 3 s")).to_be_disabled()
        expect(page.get_by_text(FIRST_EXPLANATION)).to_be_visible()
        expect(page.get_by_text(SECOND_EXPLANATION)).to_be_hidden()
        page.reload()


def test_prediction_with_the_keyboard(page):
    question = find_question(page, "How long does fetch run?")
    question.get_by_label("About 1 s").focus()
    for key in "ArrowDown", "ArrowUp", "Tab", "Enter":
        page.keyboard.press(key)
    expect(question.get_by_role("status")).to_contain_text("You predicted it.")
    expect(page.get_by_text(SECOND_EXPLANATION)).to_be_visible()
    for key in "Tab", "Enter":  # Try again.
        page.keyboard.press(key)
    expect(page.get_by_text(SECOND_EXPLANATION)).to_be_hidden()


def test_explanation_unfolds_with_its_player_once_every_question_is_skipped(page):
    for _ in range(3):
        expect(page.get_by_text(FIRST_EXPLANATION)).to_be_hidden()
        page.get_by_role("button", name="Skip").first.click()
    page.get_by_text(FIRST_EXPLANATION).scroll_into_view_if_needed()
    expect(
        page.locator(".lab-reveal").first.get_by_role("button", name="Next step")
    ).to_be_visible()


def test_switch_reveals_everything_and_applies_to_other_lessons(page):
    page.get_by_role("switch").check()
    expect(page.locator(".lab-explanation:not([open])")).to_have_count(0)
    page.goto("lessons/04-who-catches-the-timeout/")
    expect(page.get_by_role("switch")).to_be_checked()
    expect(page.locator(".lab-explanation:not([open])")).to_have_count(0)
    page.get_by_role("switch").uncheck()
    expect(page.locator(".lab-explanation[open]")).to_have_count(0)


@pytest.mark.parametrize("suffix", ["?h=duplicate+rows#the-task", "#answer-01-predict-cpu"])
def test_search_result_or_link_unfolds_its_target(page, suffix):
    page.goto(LESSON_PATH + suffix)
    expect(page.get_by_text(FIRST_EXPLANATION)).to_be_visible()
    expect(page.get_by_text(SECOND_EXPLANATION)).to_be_hidden()


@pytest.mark.parametrize("scheme", ["default", "slate"])
def test_scored_questions_have_no_serious_accessibility_violation(page, scheme):
    page.evaluate("scheme => { document.body.dataset.mdColorScheme = scheme; }", scheme)
    page.get_by_label("About 1 s").first.click()
    page.get_by_text("Run it and reveal").first.click()
    selector = ".lab-predictions, .lab-answer, .lab-actions, summary"
    assert list_serious_violations(page, selector) == []


def test_everything_can_be_read_and_printed_without_javascript(create_context):
    page = create_context(java_script_enabled=False).new_page()
    page.goto(LESSON_PATH)
    expect(page.get_by_role("listitem").filter(has_text="Only the row")).to_be_visible()
    page.get_by_text("Run it and reveal").first.click()
    expect(page.get_by_text(FIRST_EXPLANATION)).to_be_visible()
    expect(page.locator(".lab-reveal img").first).to_be_visible()
    text = " ".join(sheet.extract_text() for sheet in PdfReader(io.BytesIO(page.pdf())).pages)
    assert SECOND_EXPLANATION.replace(" ", "") in "".join(text.split())
