"""A real Chromium, driven by Playwright."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from axe_playwright_python.base import AXE_SCRIPT
from playwright.sync_api import Browser, Page, sync_playwright

_LIST_SERIOUS_VIOLATIONS = """async selector => {
    const {violations} = await axe.run(selector, {resultTypes: ["violations"]});
    return violations
        .filter(violation => ["serious", "critical"].includes(violation.impact))
        .flatMap(({id, nodes}) => nodes.map(node => `${id}: ${node.html} ${node.failureSummary}`));
}"""


@contextmanager
def launch_chromium() -> Iterator[Browser]:
    """Launch the browser on PATH, so that Playwright does not download one."""
    executable = shutil.which("chromium") or shutil.which("google-chrome")
    if executable is None:
        raise FileNotFoundError("Neither chromium nor google-chrome is on PATH.")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable)
        try:
            yield browser
        finally:
            browser.close()


def list_serious_violations(page: Page, selector: str) -> list[str]:
    """Return axe-core's serious and critical violations in the elements that match `selector`."""
    if not page.evaluate("'axe' in window"):
        page.evaluate(AXE_SCRIPT)
    return list(page.evaluate(_LIST_SERIOUS_VIOLATIONS, selector))
