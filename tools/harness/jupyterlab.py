"""The JupyterLab that `celery-lab start` launches, and a learner's gestures in it."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Locator, Page, expect

from tools.harness.command import EXECUTABLE
from tools.harness.servers import make_user_environment, reserve_port, run_server

TIMEOUT_MS = 90_000


@contextmanager
def start_jupyterlab(
    home_directory: Path, name: str = "my-lab", environment: Mapping[str, str] | None = None
) -> Iterator[str]:
    """Serve a new copy of the course from `home_directory / name`, and yield its URL.

    `home_directory` is also TMPDIR, so it must be short enough for the lab's unix sockets.
    """
    variables = make_user_environment(home_directory)
    variables.update(environment or {}, TMPDIR=str(home_directory))
    with reserve_port() as port:
        command = [EXECUTABLE, "start", name, "--", "--no-browser", f"--port={port}"]
        with run_server(
            command, home_directory / "log", cwd=home_directory, env=variables
        ) as server:
            yield server.wait_for_jupyter_url()


class NotebookPanel:
    """The open notebook that contains `heading`."""

    def __init__(self, page: Page, heading: str) -> None:
        title = page.get_by_role("heading", name=heading, include_hidden=True)
        self.page, self.panel = page, page.locator(".jp-NotebookPanel").filter(has=title)
        # The indicator also shows "idle" before there is a kernel, when a cell would not run.
        self.panel.locator(".jp-Toolbar-kernelName", has_text="Python").wait_for(state="attached")
        self.panel.locator('.jp-Notebook-ExecutionIndicator[data-status="idle"]').wait_for()

    def find_cell(self, source: str) -> Locator:
        """Return the first code cell that contains `source`."""
        editor = self.page.locator(".jp-Cell-inputWrapper", has_text=source)
        return self.panel.locator(".jp-CodeCell").filter(has=editor).first

    def start_cell(self, source: str) -> Locator:
        """Press Shift+Enter in the cell, and return its output area without waiting."""
        self.find_cell(source).locator(".cm-content").click()
        self.page.keyboard.press("Shift+Enter")
        return self.find_cell(source).locator(".jp-OutputArea")

    def run_cell(self, source: str) -> Locator:
        """Wait for the cell's execution count to change, and return its output area."""
        prompt = self.find_cell(source).locator(".jp-InputPrompt")
        new_prompt = re.compile(rf"^(?!{re.escape(prompt.text_content() or '')})\[\d+")
        output = self.start_cell(source)
        expect(prompt).to_have_text(new_prompt, timeout=TIMEOUT_MS)
        return output

    def replace_line(self, old_text: str, new_text: str) -> None:
        self.find_cell(old_text).locator(".cm-line", has_text=old_text).click()
        self.page.keyboard.press("End")
        self.page.keyboard.press("Shift+Home")
        self.page.keyboard.insert_text(new_text)


def wait_for_text(output: Locator, text: str) -> None:
    output.get_by_text(text).filter(visible=True).first.wait_for()
