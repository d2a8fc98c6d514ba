"""A stall makes a correct program inconclusive at worst."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from lab.polling import wait_until
from lab.workshop.catalog import find_exercise
from lab.workshop.checking import feedback
from lab.workshop.checking.checker import check_exercise

STALL_SECONDS = 1
# Appended to a solution. It stops the worker's process group at the first matching service call.
FAULT_INJECTION = """
import os, pathlib, signal
from lab.workshop import services

def record_call_and_stop(kind, key, *args, record_call=services._record_call, **kwargs):
    record_call(kind, key, *args, **kwargs)
    pid_file = pathlib.Path({pid_file!r})
    if kind == {kind!r} and {key_part!r} in key and not pid_file.read_text():
        pid_file.write_text(str(os.getpid()))
        os.killpg(0, signal.SIGSTOP)

services._record_call = record_call_and_stop
"""


def resume_after_stall(pid_file):
    process = psutil.Process(int(wait_until(pid_file.read_text, 60)))
    assert wait_until(lambda: process.status() == psutil.STATUS_STOPPED, 60)
    time.sleep(STALL_SECONDS)
    os.killpg(os.getpgid(process.pid), signal.SIGCONT)


def check_stalled_solution(workspace, exercise, kind, key_part):
    pid_file = workspace.write_file("stopped.pid", b"")
    injection = FAULT_INJECTION.format(pid_file=str(pid_file), kind=kind, key_part=key_part)
    workspace.write_file(exercise.file, (exercise.solution + injection).encode())
    with ThreadPoolExecutor() as executor:
        resumption = executor.submit(resume_after_stall, pid_file)
        result = check_exercise(workspace, exercise)
        resumption.result()
    return result


def test_stall_past_the_limit_is_inconclusive_and_not_saved(workspace):
    exercise = find_exercise("ratings")
    result = check_stalled_solution(workspace, exercise, "download", "kettle")
    assert result.verdict == "inconclusive", feedback.format_result(result)
    assert workspace.read_progress(exercise).verdict == ""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("slug", "kind", "key_part"),
    [
        ("price_lookup", "download", "tea"),
        ("account_export", "download", "small"),
        ("search_index", "parse", ""),
        ("login_codes", "post", ""),
        ("partial_listing", "download", "stuck"),
        ("webhook", "post", "busy-once"),
        ("video_preview", "saved", "short"),
        ("card_charge", "charge", ""),
        ("page_pipeline", "download", "about"),
        ("incident", "download", "team"),
    ],
)
def test_stall_does_not_fail_a_solution(slug, kind, key_part, workspace):
    result = check_stalled_solution(workspace, find_exercise(slug), kind, key_part)
    assert result.first_miss is None, feedback.format_result(result)
    assert max(end - start for start, end in result.outcome.stalls) > STALL_SECONDS / 2
