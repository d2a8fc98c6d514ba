"""The player, the live timeline and `lab.interact`, in JupyterLab in a browser.

The tests share one page and one kernel. Only the last closes that kernel.
"""

import re
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

import nbformat
import pytest
from playwright.sync_api import expect

from lab.polling import wait_until
from tools.harness import ROOT
from tools.harness.browser import launch_chromium, list_serious_violations
from tools.harness.jupyter import JupyterClient
from tools.harness.jupyterlab import TIMEOUT_MS, NotebookPanel, start_jupyterlab, wait_for_text

pytestmark = pytest.mark.slow
HEADING = "Widgets under test"
TASKS_CELL = """%%tasks
import os, time

@app.task
def wait_for_file(path):
    while not os.path.exists(path):
        time.sleep(0.05)
"""


@pytest.fixture(scope="module")
def home_directory():
    with tempfile.TemporaryDirectory() as path:
        yield Path(path)


@pytest.fixture(scope="module")
def problems():
    """The page's console errors, exceptions and requests to other hosts."""
    return []


@pytest.fixture(scope="module")
def jupyter_url(home_directory):
    with start_jupyterlab(home_directory) as url:
        yield url


@pytest.fixture(scope="module")
def notebook(home_directory, jupyter_url, problems):
    sources = [
        "import lab",
        TASKS_CELL,
        f"lab.load({str(ROOT / 'recordings/explorer/bare-except.json')!r})['gevent']",
        f"lab.run(wait_for_file, args=[{str(home_directory / 'release')!r}], max_seconds=600)",
        "lab.interact(wait_for_file, args=['missing'], max_seconds=600)",
        "pass",
    ]
    cells = [
        nbformat.v4.new_markdown_cell(f"# {HEADING}"),
        *map(nbformat.v4.new_code_cell, sources),
    ]
    metadata = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    with launch_chromium() as browser:
        file = home_directory / "my-lab" / "widgets.ipynb"
        nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=metadata), file)
        # JupyterLab detaches the cells that are far outside the viewport.
        page = browser.new_page(viewport={"width": 1280, "height": 2400})
        page.set_default_timeout(TIMEOUT_MS)
        expect.set_options(timeout=TIMEOUT_MS)
        address = urlsplit(jupyter_url)
        page.goto(address._replace(path="/lab/tree/widgets.ipynb").geturl())
        panel = NotebookPanel(page, HEADING)

        def check_request(request):
            if urlsplit(request.url).netloc not in ("", address.netloc):
                problems.append(request.url)

        page.on("request", check_request)
        page.on("pageerror", lambda error: problems.append(error.stack))
        page.on("console", lambda item: item.type == "error" and problems.append(item.text))
        panel.run_cell("import lab")
        panel.run_cell("%%tasks")
        yield panel
        expect.set_options(timeout=None)


def get_active_cell_index(notebook):
    return notebook.panel.locator(".jp-Cell.jp-mod-active").get_attribute(
        "data-windowed-list-index"
    )


def step_to_handler(player, move):
    current_line = player.locator("[aria-current=step]")
    slider = player.get_by_role("slider", name="Step")
    for _ in range(int(slider.get_attribute("max"))):
        move()
        if any("except:" in text for text in current_line.all_text_contents()):
            return
    pytest.fail("No step is at the handler's line.")


def test_learner_steps_to_the_handler_by_button_and_by_arrow_key(notebook, problems):
    output, keyboard = notebook.run_cell("lab.load("), notebook.page.keyboard
    player = output.locator(".lab-replay")
    slider = player.get_by_role("slider", name="Step")
    slider.click()
    active_index = get_active_cell_index(notebook)
    keyboard.press("Home")
    step_to_handler(player, lambda: keyboard.press("ArrowRight"))
    handler_step = slider.input_value()
    for key in "ArrowLeft", "ArrowRight", "ArrowDown", "ArrowUp", "Home":
        keyboard.press(key)
        assert get_active_cell_index(notebook) == active_index
    expect(slider).to_be_focused()
    step_to_handler(player, player.get_by_role("button", name="Next step").click)
    assert slider.input_value() == handler_step
    player.get_by_role("group", name="Source code").click()
    for key in "ArrowUp", "ArrowDown", "Enter":
        keyboard.press(key)
        assert get_active_cell_index(notebook) == active_index
    expect(output.locator(".lab-fallback")).to_be_hidden()
    notebook.page.emulate_media(media="print")
    expect(output.locator(".lab-fallback img")).to_be_visible()
    expect(player).to_be_hidden()
    notebook.page.emulate_media(media="screen")
    assert list_serious_violations(notebook.page, ".jp-OutputArea") == []
    assert problems == []


def test_interrupt_removes_the_timeline_and_shows_no_traceback(notebook, problems):
    output = notebook.start_cell("lab.run(")
    wait_for_text(output, "Running: ")
    notebook.panel.locator('[data-command="notebook:interrupt-kernel"]').click()
    expect(output).to_have_text("KeyboardInterrupt: the run was stopped.", use_inner_text=True)
    assert problems == []


def test_timeline_grows_and_gives_way_to_the_result(notebook, home_directory, problems):
    output = notebook.start_cell("lab.run(")
    bar = output.locator(".lab-live path.lab-f-rest").first
    first_path = bar.get_attribute("d")
    expect(bar).not_to_have_attribute("d", first_path)
    expect(output.get_by_role("timer")).to_have_text(re.compile(r"Running: \d+\.\d s"))
    (home_directory / "release").touch()
    output.get_by_role("button", name="Next step").wait_for()
    expect(output.locator(".lab-live")).to_have_count(0)
    assert problems == []


def test_controls_run_the_task_again_and_report_bad_values(notebook, problems):
    output = notebook.run_cell("lab.interact(")
    output.get_by_role("button", name="Run", exact=True).click()
    wait_for_text(output, "Running: ")
    output.get_by_label("time_limit (s)", exact=True).fill("soon")
    notebook.page.keyboard.press("Tab")
    expect(output.get_by_role("alert")).to_contain_text("time_limit must be a number")
    output.get_by_label("time_limit (s)", exact=True).fill("0.5")
    notebook.page.keyboard.press("Enter")
    expect(output.locator(".lab-summary")).to_contain_text("TimeLimitExceeded")

    pool = output.get_by_label("Pool")
    pool.focus()
    notebook.page.keyboard.press("ArrowDown")
    expect(pool).to_be_focused()
    expect(output.locator(".lab-summary")).to_contain_text("prefork")
    output.get_by_role("button", name="Next step").click()
    assert list_serious_violations(notebook.page, ".jp-OutputArea") == []
    assert problems == []


def test_saved_notebook_shows_the_timeline_once_its_kernel_is_gone(
    notebook, home_directory, jupyter_url
):
    page, file = notebook.page, home_directory / "my-lab" / "widgets.ipynb"
    notebook.run_cell("lab.load(").locator(".lab-replay").wait_for()
    page.keyboard.press("Control+s")
    assert wait_until(
        lambda: page.wait_for_timeout(100) or "lab-fallback" in file.read_text(), TIMEOUT_MS / 1000
    )
    assert "lab-live" not in file.read_text()
    jupyter = JupyterClient.from_url(jupyter_url)
    for session in jupyter.send_request("GET", "api/sessions").json():
        jupyter.send_request("DELETE", f"api/sessions/{session['id']}")
    page.reload()
    output = NotebookPanel(page, HEADING).find_cell("lab.load(").locator(".jp-OutputArea")
    error = output.get_by_text("model not found")
    error.wait_for(state="attached")
    expect(error).to_be_hidden()
    expect(output.get_by_role("img", name="Timeline. On gevent")).to_be_visible()
