"""Every run that the essay shows: the playground's combinations, and the puzzle's deadlines.

The player shows these tasks on a phone, so the lines of their functions have at most 42 columns.
"""

import functools
import hashlib
import itertools
import textwrap
from typing import NamedTuple

from lab.runner.config import Worker
from tools.harness import ROOT

# For each control, the label of each value. A combination's name joins one value of each.
CONTROLS = {
    "workload": {"io": "I/O", "cpu": "CPU loop", "mixed": "CPU, then I/O", "c": "C call"},
    "handler": {
        "none": "none",
        "exception": "`except Exception`",
        "bare": "bare `except:`",
        "reraise": "clean up, re-raise",
        "finally": "`return` in `finally`",
    },
    "limit": {"hard": "hard", "soft": "soft", "both": "both"},
    "pool": {
        "gevent": "gevent",
        "prefork": "prefork",
        "threads": "threads",
        "guard": "gevent + guard",
    },
}
FILE_NAME = "tasks.py"


class Experiment(NamedTuple):
    name: str
    setup: str
    functions: str
    task_name: str
    worker: Worker
    # The task needs a core for at most this long after it starts.
    cpu_seconds: float

    @property
    def source(self) -> str:
        return f"{self.setup}\n\n{self.functions}"

    @property
    def digest(self) -> str:
        """A hash of the task's source, its pool, and the guard's source if it is installed."""
        inputs = self.source, self.worker.pool, self.worker.guard and _hash_guard_source()
        return hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]


@functools.cache
def _hash_guard_source() -> str:
    paths = sorted((ROOT / "agent" / "celery_timeout_agent" / "guard").rglob("*.py"))
    return hashlib.sha256("".join(path.read_text("utf-8") for path in paths).encode()).hexdigest()


class _Workload(NamedTuple):
    setup: str
    guarded_code: str
    following_code: str
    cpu_seconds: float


_HTTP_SETUP = """\
from urllib.request import build_opener, install_opener, urlopen

from celery import shared_task

from lab import {helpers}

# Pages of the lab's local HTTP server, which replies after `delay` seconds.
{constants}

# Otherwise the first call would spend CPU time on loading certificates.
install_opener(build_opener())
"""
_CPU_SETUP = """\
from celery import shared_task

from lab import burn, effect
"""
_DATABASE_SETUP = '''\
import sqlite3

from celery import shared_task
from celery.signals import task_prerun
from gevent.monkey import get_original

from lab import effect, scratch

UPDATE = "UPDATE reports SET version = version + 1"
sleep = get_original("time", "sleep")
start_native_thread = get_original("_thread", "start_new_thread")


@task_prerun.connect
def lock_database(**_):
    """Act as another client, which holds the database's write lock for 3 s."""
    global database
    path = scratch("reports.db")
    database = sqlite3.connect(path, timeout=60)
    other_client = sqlite3.connect(path, check_same_thread=False)
    other_client.executescript(
        "PRAGMA synchronous = OFF; CREATE TABLE reports (version); BEGIN IMMEDIATE"
    )
    start_native_thread(lambda: (sleep(3), other_client.close()), ())
'''


def _render_http_setup(delays: dict[str, float], *, uses_burn: bool) -> str:
    constants = "\n".join(f"{name} = page_url(delay={delay})" for name, delay in delays.items())
    return _HTTP_SETUP.format(
        helpers="burn, " * uses_burn + "effect, page_url", constants=constants
    )


def _render_cpu_loop(seconds: int) -> str:
    return f"for page in range({seconds * 10}):\n    burn(0.1)  # {seconds} s in all"


_SEND_MAIL = "    urlopen(MAIL_API)  # waits 2 s\n"
_WORKLOADS = {
    "io": _Workload(
        _render_http_setup({"SALES_API": 2, "MAIL_API": 2}, uses_burn=False),
        "urlopen(SALES_API)  # waits 2 s",
        _SEND_MAIL,
        0,
    ),
    "cpu": _Workload(_CPU_SETUP, _render_cpu_loop(3), "", 3),
    "mixed": _Workload(
        _render_http_setup({"MAIL_API": 2}, uses_burn=True), _render_cpu_loop(2), _SEND_MAIL, 2
    ),
    "c": _Workload(
        _DATABASE_SETUP, "# waits 3 s for a lock, in C\ndatabase.execute(UPDATE)", "", 0
    ),
}
_HANDLERS = {
    "none": """\
{work}
return "full"
""",
    "exception": """\
try:
{work}
    return "full"
except Exception:
    return "empty"
""",
    "bare": """\
try:
{work}
    return "full"
except:
    return "empty"
""",
    "reraise": """\
try:
{work}
    return "full"
except BaseException:
    effect("cleaned up")
    raise
""",
    "finally": """\
report = "empty"
try:
{work}
    report = "full"
finally:
    return report
""",
}
_DECORATORS = {
    "hard": "@shared_task(time_limit=1)",
    "soft": "@shared_task(soft_time_limit=1)",
    "both": "@shared_task(soft_time_limit=0.5,\n             time_limit=1)",
}
_REPORT_FUNCTIONS = """\
{decorator}
def send_report():
    report = build_report()
{following_code}\
    effect(f"{{report}} report sent")

def build_report():
{body}"""


def _create_combination(workload_name: str, handler: str, limit: str, pool: str) -> Experiment:
    workload = _WORKLOADS[workload_name]
    work = textwrap.indent(workload.guarded_code, "" if handler == "none" else "    ")
    functions = _REPORT_FUNCTIONS.format(
        decorator=_DECORATORS[limit],
        following_code=workload.following_code,
        body=textwrap.indent(_HANDLERS[handler].format(work=work), "    "),
    )
    worker = Worker("gevent", guard=True) if pool == "guard" else Worker(pool)
    name = f"{workload_name}-{handler}-{limit}-{pool}"
    return Experiment(name, workload.setup, functions, "send_report", worker, workload.cpu_seconds)


class PuzzlePhase(NamedTuple):
    label: str
    seconds: float
    is_cpu_bound: bool


# Each phase ends 0.1 s from the nearest deadline, so that no deadline races with one.
PUZZLE_PHASES = (
    PuzzlePhase("route", 0.5, True),
    PuzzlePhase("stock", 0.8, False),
    PuzzlePhase("tax", 0.4, True),
    PuzzlePhase("fraud", 0.2, False),
    PuzzlePhase("shipping", 0.6, False),
)
PUZZLE_STEP_SECONDS = 0.2
PUZZLE_DEADLINES = [round(index * PUZZLE_STEP_SECONDS, 1) for index in range(1, 14)]
_PUZZLE_FUNCTION = """\
@shared_task(time_limit={deadline:g})
def ship_order():
    try:
        burn({route})  # plans the route
    except:
        effect("default route")
    try:
        urlopen(STOCK_API)  # waits {stock} s
    except Exception:
        effect("stock unknown")
    burn({tax})  # computes the tax
    try:
        urlopen(FRAUD_API)  # waits {fraud} s
        effect("fraud checked")
    except:
        pass
    urlopen(SHIPPING_API)  # waits {shipping} s
    effect("order shipped")
"""


def _create_puzzle_position(deadline: float) -> Experiment:
    delays = {
        f"{phase.label.upper()}_API": phase.seconds
        for phase in PUZZLE_PHASES
        if not phase.is_cpu_bound
    }
    durations = {phase.label: phase.seconds for phase in PUZZLE_PHASES}
    return Experiment(
        f"deadline-{deadline:g}",
        _render_http_setup(delays, uses_burn=True),
        _PUZZLE_FUNCTION.format(deadline=deadline, **durations),
        "ship_order",
        Worker("gevent"),
        sum(durations.values()),
    )


def _index_by_name(experiments: list[Experiment]) -> dict[str, Experiment]:
    return {experiment.name: experiment for experiment in experiments}


COMBINATIONS = _index_by_name(
    [_create_combination(*values) for values in itertools.product(*CONTROLS.values())]
)
PUZZLE_POSITIONS = _index_by_name(list(map(_create_puzzle_position, PUZZLE_DEADLINES)))
EXPERIMENTS = COMBINATIONS | PUZZLE_POSITIONS
