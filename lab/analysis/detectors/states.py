"""Detect stored states that misreport a task, and messages that ran more than once."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from lab.analysis.findings import Finding
from lab.model import FINAL_STATES, Run


def detect_misleading_states(run: Run) -> Iterator[Finding]:
    for task in run.tasks:
        if task.state == "FAILURE" and task.starts and task.starts[-1].finished:
            last = task.writes[-1]
            message = f"The body ran to its end, and then Celery stored {last.label}."
            yield Finding("finished-but-failed", message, task.frame, task, last.at)
        for earlier, later in pairwise(task.writes):
            if earlier.state in FINAL_STATES and earlier.label != later.label:
                gap = later.at - earlier.at
                message = f"{earlier.label} was overwritten by {later.label} {gap:.2f} s later."
                yield Finding("state-changed", message, task.frame, task, later.at)
                break


def detect_redeliveries(run: Run) -> Iterator[Finding]:
    for task in run.tasks:
        starts = task.starts
        if len(starts) > 1:
            ((message_id, count),) = Counter(start.message_id for start in starts).most_common(1)
            if count > 1:
                second = [start for start in starts if start.message_id == message_id][1]
                message = f"The same message ran {count} times."
                yield Finding("ran-again", message, task.frame, task, second.started_at or 0)
