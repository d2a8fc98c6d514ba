"""The cost of recording lines, of drawing a step, and of opening a large run's replay."""

import gzip
import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from playwright.sync_api import Browser

import lab
from lab.rendering.replay import PLAYER_SCRIPT, PLAYER_STYLE, Replay
from lab.report import Outcome
from tools.benchmarks import tasks
from tools.benchmarks.timeline import record_tasks
from tools.benchmarks.timing import Measurement, time_call, time_command
from tools.harness.browser import launch_chromium

# Reading `offsetHeight` forces the style and layout work that the step has caused.
_TIME_STEPS = """button => {
    const times = [];
    while (button.ariaDisabled !== "true") {
        const start = performance.now();
        button.click();
        document.body.offsetHeight;
        times.push(performance.now() - start);
    }
    return times;
}"""


def _measure_line_recording() -> Measurement:
    seconds = lab.run(f"{tasks.__file__}:time_recorded_loop", pool="prefork").result
    recorded, unrecorded = min(seconds["recorded"]), min(seconds["unrecorded"])
    detail = f"{recorded * 1000:.1f} against {unrecorded * 1000:.1f} ms, in one task"
    slowdown = 100 * (recorded / unrecorded - 1)
    return Measurement("A recorded CPU loop's slowdown", detail, slowdown, "%", 10, at_most=True)


def _measure_page(browser: Browser, label: str, file: Path) -> Iterator[Measurement]:
    page = browser.new_page()
    button = page.get_by_role("button", name="Next step")
    elapsed = time_call(lambda: page.goto(file.as_uri())) + time_call(button.wait_for)
    detail = f"{file.stat().st_size / 1000:.0f} KB"
    yield Measurement(f"Opening the page of {label}", detail, elapsed, " s", 2, at_most=True)
    times = button.evaluate(_TIME_STEPS)
    detail = f"the slowest of {len(times)}, with layout"
    yield Measurement(f"A step of {label}", detail, max(times), " ms", 16, at_most=True)
    page.close()


def run_benchmark() -> Iterator[Measurement]:
    size = sum(len(gzip.compress(file.read_bytes())) for file in (PLAYER_SCRIPT, PLAYER_STYLE))
    yield Measurement("The player", "script and style, gzipped", size / 1000, " KB", 25, True)
    yield _measure_line_recording()
    large_run = Outcome(record_tasks(10_000))
    elapsed = time_call(lambda: json.dumps(Replay([large_run]).to_json()))
    yield Measurement("Steps of 10,000 tasks", "as in a notebook", elapsed, " s", 2, at_most=True)
    reports = {"bare-except": lab.run("bare-except")[0], "10,000 tasks": large_run}
    with tempfile.TemporaryDirectory() as directory, launch_chromium() as browser:
        saved_file, page_file = Path(directory, "run.json"), Path(directory, "run.html")
        for label, outcome in reports.items():
            outcome.save(saved_file)
            command = ["show", str(saved_file), "--plot", str(page_file)]
            elapsed = time_command(sys.executable, "-m", "lab", *command)
            yield Measurement(f"`show --plot` of {label}", "to HTML", elapsed, " s", 2, True)
            yield from _measure_page(browser, label, page_file)
