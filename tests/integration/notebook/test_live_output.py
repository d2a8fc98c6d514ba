"""The outputs that a kernel sends to a front end at which a person is present."""

import re

import pytest

from lab.rendering.frontend import WIDGET_MIME_TYPE
from lab.rendering.replay import MIME_TYPE
from tools.harness.kernel import get_live_frame, start_interactive_kernel

TASKS_CELL = """%%tasks
import os, time

@app.task
def wait_for_file(path):
    while not os.path.exists(path):
        time.sleep(0.02)
"""
# The error is raised once the test has created the file, and so has seen a frame.
FAILING_BLOCK = """
with lab.workers():
    wait_for_file.delay({path!r}).get()
    1 / 0
"""


@pytest.fixture(scope="module")
def kernel():
    with start_interactive_kernel() as kernel:
        kernel.execute_cell("import sys, lab")
        kernel.execute_cell(TASKS_CELL)
        yield kernel


def run_until_drawn(kernel, source, action, pattern="wait_for_file"):
    """Call `action` after two different frames that match `pattern`. Return the messages."""
    frames = set()

    def on_message(message):
        if len(frames) < 2 and re.search(pattern, frame := get_live_frame(message), re.DOTALL):
            frames.add(frame)
            if len(frames) == 2:
                action()

    messages = kernel.execute_cell(source, on_message)
    assert len(frames) == 2
    return messages


def list_final_outputs(messages):
    """Return the data of each output that is not empty, as the saved notebook would have it."""
    outputs = {}
    for index, message in enumerate(messages):
        content = message["content"]
        if message["msg_type"] in ("display_data", "update_display_data", "execute_result"):
            outputs[content.get("transient", {}).get("display_id", index)] = content["data"]
        elif message["msg_type"] in ("error", "stream"):
            outputs[index] = {"text/plain": content.get("ename") or content["text"]}
    return [data for data in outputs.values() if any(data.values())]


def test_frames_show_every_run_and_leave_nothing_behind(kernel, tmp_path):
    path = tmp_path / "release"
    source = f"report = lab.run(wait_for_file, pool=['gevent', 'prefork'], args=[{str(path)!r}])"
    messages = run_until_drawn(kernel, source, path.touch, r"Running: .*>gevent<.*>prefork<")
    assert list_final_outputs(messages) == []
    source = "[run.state for run in report], {'anywidget', 'matplotlib'} & sys.modules.keys()"
    (output,) = list_final_outputs(kernel.execute_cell(source))
    assert output["text/plain"] == "(['SUCCESS', 'SUCCESS'], set())"


def test_error_in_a_block_removes_the_timeline(kernel, tmp_path):
    path = tmp_path / "release"
    messages = run_until_drawn(kernel, FAILING_BLOCK.format(path=str(path)), path.touch)
    assert list_final_outputs(messages) == [{"text/plain": "ZeroDivisionError"}]


def test_interrupt_removes_the_timeline(kernel):
    source = "lab.run(wait_for_file, args=['missing'], max_seconds=600)"
    messages = run_until_drawn(kernel, source, kernel.manager.interrupt_kernel)
    assert list_final_outputs(messages) == [{"text/plain": "KeyboardInterrupt"}]


def test_results_are_displayed_as_the_player_and_a_comparison_as_a_figure(kernel):
    kernel.execute_cell("with lab.workers() as live:\n    wait_for_file.delay('/')")
    player_types = {WIDGET_MIME_TYPE, MIME_TYPE, "image/svg+xml", "text/plain"}
    for source in "live", "live.report[0]", "live.replay()", "live.timeline()":
        *summaries, player, fallback = list_final_outputs(kernel.execute_cell(source))
        assert len(summaries) == (0 if source.endswith("()") else 1)
        assert player.keys() == player_types
        assert 'alt="Timeline. On gevent' in fallback["text/html"]
    (figure,) = list_final_outputs(kernel.execute_cell("(live.report + live.report).timeline()"))
    assert figure.keys() == {"image/svg+xml", "text/html", "text/plain"}

    first, second = (kernel.execute_cell("live.replay()", cell_id="same") for _ in range(2))
    closed_ids = [item["content"]["comm_id"] for item in second if item["msg_type"] == "comm_close"]
    assert list_final_outputs(first)[0][WIDGET_MIME_TYPE]["model_id"] in closed_ids
