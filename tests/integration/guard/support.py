"""Constants and queries that the guard's live tests share."""

from pathlib import Path

TASKS_FILE = Path(__file__).with_name("tasks.py")
LIMIT_SECONDS = 0.2  # The same as in tasks.py.
UNREACHED_SECONDS = 600
HARD_TIMEOUT = "TimeLimitExceeded"
SOFT_TIMEOUT = "SoftTimeLimitExceeded"
ERRBACKS = [{"task": "errback", "args": [], "kwargs": {}, "options": {}}]

# Each pair is a task and its workload.
ENDLESS_SCENARIOS = [
    *(("run_with_lock", name) for name in ("loop", "empty loop", "regex")),
    *(("run_workload", name) for name in ("recursion", "generator")),
    *(("run_workload", name) for name in ("logging", "progress", "sleep(0)", "sleep")),
    *(("run_workload", name) for name in ("nested task", "with_timeout", "compiled regex")),
    ("run_with_custom_call", "loop"),
    ("run_with_autoretry", "loop"),
]


def warm_up(worker):
    """Run the lazy imports of a task and of a hard timeout, so that no later limit covers them."""
    worker.run_task("run_workload", "progress", time_limit=LIMIT_SECONDS).wait_for_event("reported")


def find_handler_line(task_name):
    """Return the number of the line in tasks.py that swallows the timeout of `task_name`."""
    lines = TASKS_FILE.read_text().splitlines()
    marker = f"# handler of {task_name}"
    return next(number for number, line in enumerate(lines, 1) if line.endswith(marker))


def wait_for_reporting_labels(task):
    """Return the labels of the events that Celery caused when it reported a hard timeout."""
    task.wait_for_event("reported")
    return [label for label in task.labels if label not in {"start", "end", "swallowed"}]


def get_expected_reporting_labels(worker):
    calls_hooks = worker.run_task("describe_worker").result["calls_hooks_on_timeout"]
    hooks = ["on_failure", "after_return", "task_failure"] if calls_hooks else []
    return ["reporting", "errback", *hooks, "ack", "reported"]


def wait_for_timeout_record(task, kind="hard"):
    """Return the guard's log record for the `kind` timeout of `task`, with its traceback."""
    marker = f"[{task.id}] exceeded its {kind} time limit"

    def find_records():
        return [record for record in task.worker.log.split("\n[") if marker in record]

    (record,) = task.worker.wait_for(find_records, "the guard's log record")
    return record
