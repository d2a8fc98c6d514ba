"""Run the tasks side by side, and list each one's steps from its first exception on."""

from pathlib import Path
from unittest.mock import patch

import lab
from lab.rendering.replay import Replay, steps

TASKS_FILE = Path(__file__).with_name("tasks.py")
# The kind of each step, and the start of the task's current line.
EXPECTED_PATHS = {
    "skip_every_handler": [
        ("raise", "return requests.get"),
        ("propagate", "return requests.get"),
        ("skip", "except requests.Timeout"),
        ("skip", "except (KeyError, ValueError)"),
        ("skip", "except Exception"),
        ("cleanup", 'print("closed")'),
        ("propagate", "download()"),
        ("cleanup", "with hold_lock()"),
        ("cleanup", 'print("released")'),
        ("end", ""),
    ],
    "catch_in_one_line": [
        ("raise", "try: time.sleep"),
        ("propagate", "try: time.sleep"),
        ("skip", "except ValueError"),
        ("catch", "except: pass"),
        ("drop", "except: pass"),
        ("end", ""),
    ],
    "catch_by_alias": [
        ("raise", "time.sleep"),
        ("catch", "except RETRYABLE"),
        ("drop", 'return "partial"'),
        ("end", ""),
    ],
    "recurse_deeply": [
        ("raise", "return recurse"),
        ("propagate", "return recurse"),
        ("propagate", "return recurse"),
        ("propagate", "recurse(100)"),
        ("end", ""),
    ],
    "poll_until_stopped": [
        ("raise", "time.sleep"),
        ("propagate", "time.sleep"),
        ("cleanup", "count = 1"),
        ("end", ""),
    ],
    "handle_own_errors": [
        ("raise", 'int("x")'),
        ("cleanup", "with contextlib.nullcontext"),
        ("skip", "except KeyError"),
        ("catch", "except ValueError"),
        ("drop", "with contextlib.suppress(OSError)"),
        ("end", ""),
    ],
    "span_several_lines": [
        ("raise", "sorted("),
        ("propagate", "sorted("),
        ("skip", "except ("),
        ("catch", "except BaseException"),
        ("reraise", "raise error"),
        ("end", ""),
    ],
    "split_group": [
        ("raise", "raise ExceptionGroup"),
        ("catch", "except* ValueError"),
        ("skip", "except* OSError"),
        ("catch", "except* KeyError"),
        ("drop", 'print("key")'),
        ("end", ""),
    ],
    "leak_own_timeout": [
        ("raise", "time.sleep"),
        ("propagate", "time.sleep"),
        ("cleanup", "with gevent.Timeout"),
        ("end", ""),
    ],
    "fail_in_handler": [
        ("raise", "time.sleep"),
        ("propagate", "time.sleep"),
        ("catch", "except BaseException"),
        ("raise", '{}["a"]'),
        ("catch", "except KeyError"),
        ("drop", 'print("ignored")'),
        ("reraise", "raise"),
        ("end", ""),
    ],
}
_PATH_KINDS = {"raise", "propagate", "skip", "catch", "cleanup", "reraise", "drop", "end"}


def record_tasks(names, python=None):
    with lab.workers(TASKS_FILE, greenlets="gevent", processes="prefork", python=python) as live:
        for name in names:
            live.task(name).delay()
    return live.report[0]


def build_replay(outcome):
    with patch.multiple(steps, MAX_FOLLOWED_TASKS=len(outcome.tasks), MAX_STEP_COUNT=10_000):
        return Replay([outcome]).to_json()["runs"][0]


def list_steps(replay, name):
    return [step for step in replay["steps"] if step["task"] == replay["tasks"].index(name)]


def assert_path(replay, name, expected_path):
    lines = ["", *TASKS_FILE.read_text("utf-8").splitlines()]
    path = [
        (step["kind"], lines[step.get("line", 0)].strip())
        for step in list_steps(replay, name)
        if step["kind"] in _PATH_KINDS
    ]
    assert [kind for kind, _ in path] == [kind for kind, _ in expected_path], path
    for (_, line), (_, expected_start) in zip(path, expected_path, strict=True):
        assert line.startswith(expected_start), path
