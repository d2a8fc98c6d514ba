"""A learner predicts, runs and reads the explanation, in a browser on a real JupyterLab.

Lesson 2's first three experiments run in the kernel, so their answers do not depend on the load.
The tests share one page, and each continues from the state that the previous one left.
"""

import tempfile
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tools.harness.browser import launch_chromium, list_serious_violations
from tools.harness.jupyterlab import TIMEOUT_MS, NotebookPanel, start_jupyterlab

pytestmark = pytest.mark.slow
LESSON_PATH = "lab/tree/lessons/02-timer-on-the-loop.ipynb"
ALARM, STATE, STORED, CRAWL = "alarm ring", "return for parse", "to parse now", "pages are saved"
RECORD_ADDED_TEXT = """element => {
    window.addedTexts = [];
    new MutationObserver(records => {
        for (const {addedNodes} of records) addedTexts.push(...[...addedNodes].map(n => n.data));
    }).observe(element, {childList: true, subtree: true});
}"""


class Lesson(NotebookPanel):
    def __init__(self, page):
        super().__init__(page, "Taking turns")

    def find_question(self, text):
        return self.panel.get_by_role("group", name=text)

    def find_explanation(self, name):
        return self.panel.locator(f".lab-for-02-predict-{name} p").first

    def click_menu_item(self, menu, item):
        self.page.get_by_role("menuitem", name=menu, exact=True).click()
        self.page.locator(".lm-Menu-itemLabel").get_by_text(item, exact=True).click()

    def save_and_reload(self):
        with self.page.expect_response(lambda response: is_save_request(response.request)):
            self.page.keyboard.press("Control+s")
        self.page.reload()
        self.__init__(self.page)


def is_save_request(request):
    return request.method == "PUT" and "/api/contents/" in request.url


@pytest.fixture(scope="module")
def problems():
    """Console errors, uncaught exceptions and requests to other hosts."""
    return []


@pytest.fixture(scope="module")
def lesson(problems):
    def check_request(request):
        if urlsplit(request.url).netloc not in ("", parts.netloc):
            problems.append(request.url)

    # pytest's paths are too long for the lab's unix sockets.
    with (
        tempfile.TemporaryDirectory() as directory,
        start_jupyterlab(Path(directory)) as url,
        launch_chromium() as browser,
    ):
        parts = urlsplit(url)
        page = browser.new_page(viewport={"width": 1280, "height": 900})
        page.set_default_timeout(TIMEOUT_MS)
        page.on("console", lambda entry: entry.type == "error" and problems.append(entry.text))
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("request", check_request)
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(f"http://{parts.netloc}/{LESSON_PATH}?{parts.query}")
        expect.set_options(timeout=TIMEOUT_MS)
        yield Lesson(page)
        expect.set_options(timeout=None)


def test_explanations_are_folded_before_any_cell_has_run(lesson):
    expect(lesson.panel.get_by_text("Explanation", exact=True).first).to_be_visible()
    expect(lesson.find_explanation("alarm")).to_contain_text("a second late")
    expect(lesson.find_explanation("alarm")).to_be_hidden()


def test_pick_by_keyboard_survives_shift_enter(lesson):
    lesson.run_cell("import gevent")
    lesson.run_cell(ALARM)
    question = lesson.find_question(ALARM)
    question.get_by_label("After 0.5 s").click()
    lesson.page.keyboard.press("ArrowDown")
    expect(question.get_by_label("After 1.5 s")).to_be_focused()
    lesson.page.keyboard.press("Shift+Enter")
    expect(lesson.find_cell(ALARM).locator(".jp-InputPrompt")).to_have_text("[3]:")
    expect(question.get_by_label("After 1.5 s")).to_be_checked()
    expect(lesson.find_explanation("alarm")).to_be_hidden()


def test_only_its_own_experiment_locks_and_scores_a_question(lesson):
    lesson.run_cell("class Expired")
    lesson.run_cell(STATE)
    question = lesson.find_question(STATE)
    question.get_by_label("FAILURE").click()
    question.evaluate(RECORD_ADDED_TEXT)
    expect(lesson.run_cell("rows = [")).to_contain_text("✗You chose “FAILURE”.")
    assert "Locked for the run." in lesson.page.evaluate("addedTexts")
    expect(question.locator("label")).to_have_text(["SUCCESS✓", "FAILURE✗"])
    expect(question.get_by_label("SUCCESS")).to_be_disabled()
    expect(lesson.find_explanation("state")).to_be_visible()
    expect(lesson.find_question(ALARM).get_by_label("After 0.5 s")).to_be_enabled()
    expect(lesson.find_explanation("alarm")).to_be_hidden()


def test_edited_experiment_keeps_the_score(lesson):
    lesson.replace_line("rows = [", 'rows = [{"State": "FAILURE"}] * 2')
    expect(lesson.run_cell("rows = [")).to_contain_text("Not scored")
    expect(lesson.find_question(STATE).locator("label")).to_have_text(["SUCCESS✓", "FAILURE✗"])


def test_run_all_scores_picks_and_leaves_other_questions_open(lesson):
    lesson.click_menu_item("Run", "Run All Cells")
    expect(lesson.find_question(ALARM)).to_contain_text("✓You predicted it.")
    question = lesson.find_question(STORED)
    expect(question.get_by_role("button", name="Check")).to_be_visible()
    expect(lesson.find_explanation("stored")).to_be_hidden()
    question.get_by_label("It finishes: FAILURE").click()
    question.get_by_role("button", name="Check").press("Enter")
    expect(question).to_contain_text("✓You predicted it.")
    expect(lesson.find_explanation("stored")).to_be_visible()
    expect(lesson.find_cell("lab.interact(").locator(".jp-InputPrompt")).not_to_have_text("[*]:")


def test_skip_unfolds_the_explanation_and_try_again_folds_it(lesson):
    question = lesson.find_question(CRAWL)
    question.get_by_role("button", name="Skip").click()
    expect(lesson.find_explanation("crawl")).to_be_visible()
    question.get_by_role("button", name="Try again").click()
    expect(lesson.find_explanation("crawl")).to_be_hidden()


def test_widgets_have_no_serious_accessibility_violation(lesson):
    selector = ".lab-prediction, .lab-answer, .lab-explanation"
    assert list_serious_violations(lesson.page, selector) == []


def test_picks_and_the_switch_survive_a_reload(lesson):
    lesson.panel.get_by_role("switch", name="Reveal all answers").first.check()
    expect(lesson.find_explanation("crawl")).to_be_visible()
    lesson.save_and_reload()
    expect(lesson.find_question(ALARM).get_by_label("After 1.5 s")).to_be_checked()
    expect(lesson.find_explanation("crawl")).to_be_visible()
    lesson.panel.get_by_role("switch", name="Reveal all answers").first.uncheck()
    expect(lesson.find_explanation("crawl")).to_be_hidden()
    expect(lesson.find_explanation("alarm")).to_be_visible()


def test_page_logged_no_error_and_contacted_no_other_host(lesson, problems):
    assert problems == []


def test_picks_survive_a_kernel_restart(lesson, problems):
    lesson.click_menu_item("Kernel", "Restart Kernel…")
    with lesson.page.expect_response(lambda response: "/restart" in response.url):
        lesson.page.get_by_role("button", name="Confirm Kernel Restart").click()
    lesson.save_and_reload()
    lesson.find_cell(ALARM).scroll_into_view_if_needed()
    expect(lesson.panel.locator(".lab-fallback").first).to_contain_text("✓You predicted it.")
    expect(lesson.find_explanation("alarm")).to_be_visible()
    lesson.run_cell("import gevent")
    lesson.run_cell(ALARM)
    expect(lesson.find_question(ALARM).get_by_label("After 1.5 s")).to_be_checked()
    # JupyterLab logs this for every saved widget whose kernel is gone.
    assert [text for text in problems if "widget model not found" not in text] == []
