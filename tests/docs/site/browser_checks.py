"""Console errors and accessibility violations of a page in Chromium."""

from contextlib import contextmanager

from axe_playwright_python.base import AXE_SCRIPT

# A ResizeObserver runs after a frame's animation callbacks, so this waits for a second frame.
WAIT_FOR_LAYOUT = """() => new Promise(
    resolve => requestAnimationFrame(() => requestAnimationFrame(resolve)))"""
LIST_SERIOUS_VIOLATIONS = """async ([selector, rules]) => {
    const options = {resultTypes: ["violations"], ...(rules && {runOnly: rules})};
    const {violations} = await axe.run(selector, options);
    return violations
        .filter(violation => ["serious", "critical"].includes(violation.impact))
        .flatMap(({id, nodes}) => nodes.map(node => [id, node.html, node.failureSummary]));
}"""


@contextmanager
def record_errors(page):
    """Yield the page's uncaught exceptions and console errors, which include blocked requests."""
    messages = []

    def record_console_error(message):
        if message.type == "error":
            messages.append(message.text)

    def record_exception(error):
        messages.append(str(error))

    page.on("console", record_console_error)
    page.on("pageerror", record_exception)
    yield messages
    page.remove_listener("console", record_console_error)
    page.remove_listener("pageerror", record_exception)


def list_violations(page, selector, rules=None):
    """Return the serious and critical violations in `selector`, of `rules` or of every rule."""
    if not page.evaluate("'axe' in window"):
        page.evaluate(AXE_SCRIPT)
    page.evaluate(WAIT_FOR_LAYOUT)
    return page.evaluate(LIST_SERIOUS_VIOLATIONS, [selector, rules])
