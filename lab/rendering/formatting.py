"""Format the text that the summary and the timeline share."""

import os
import re
from collections import Counter
from itertools import groupby
from pathlib import Path

import celery_timeout_agent
from lab.model import Attempt, Frame, Run, Task

_INSTALLATION_PREFIX = re.compile(
    r"""/[^\s"']*/(?:(?:site|dist)-packages|lib/python3\.\d+(?!\d|/site-|/dist-))/"""
)
_PACKAGE_DIRECTORIES = Path(__file__).parents[1], Path(celery_timeout_agent.__file__).parent
_LAB_URL_OR_PATH_PREFIX = re.compile(r"http://127\.0\.0\.1:\d+/|/[^'\"]*/celery-lab-\w+/\d+/")
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_MIN_REPORTED_WAIT_SECONDS = 0.25


def escape_unprintable(text: str) -> str:
    """Escape control characters and code points that are invalid in XML, and nothing else."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def shorten_paths(text: str) -> str:
    """Shorten the paths of installed code to start at the package."""
    for directory in _PACKAGE_DIRECTORIES:
        text = text.replace(f"{directory}/", f"{directory.name}/")
    return _INSTALLATION_PREFIX.sub("", text)


def format_path(file: str) -> str:
    """Return `file` relative to its site-packages directory, or to the working directory."""
    path = re.split(r"/(?:site|dist)-packages/", file)[-1]
    return shorten_paths(path).removeprefix(os.getcwd().rstrip("/") + os.sep)


def format_location(frame: Frame) -> str:
    return f"{format_path(frame.file)}:{frame.line} in {frame.function}()"


def truncate_text(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else text[: max_length - 1] + "…"


def format_seconds(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.2f} s" if value < 0.95 else f"{value:.1f} s"


def format_call(task: Task) -> str:
    arguments = "" if task.arguments in ("()", "[]") else task.arguments[1:-1].removesuffix(",")
    arguments = _LAB_URL_OR_PATH_PREFIX.sub("…/", arguments)
    if len(arguments) > 40:  # Keep the end, which is where URLs and paths differ.
        arguments = f"{arguments[:12]}…{arguments[-27:]}"
    return f"{task.short_name}({arguments})" if arguments else task.short_name


def format_stored_states(task: Task) -> str:
    """Return the stored states in order. Consecutive equal states are merged, with a count."""
    groups = groupby(write.label for write in task.writes)
    counts = [(label, len(list(group))) for label, group in groups]
    parts = [label if count == 1 else f"{label} ×{count}" for label, count in counts]
    return ", then ".join(parts if len(parts) < 5 else [*parts[:2], "…", parts[-1]]) or "nothing"


def _format_start_count(task: Task) -> str:
    return "twice" if len(task.starts) == 2 else f"{len(task.starts)} times"


def format_body_outcome(task: Task) -> str:
    """Return how the body ended."""
    if not task.starts:
        is_scheduled = task.attempts and task.attempts[-1].due_at > task.attempts[-1].sent_at
        return "scheduled" if is_scheduled and not task.writes else "never started"
    last = task.starts[-1]
    prefix = f"ran {_format_start_count(task)}, " if len(task.starts) > 1 else ""
    if last.finished:
        return f"{prefix}finished"
    if last.failed_by_guard:
        return f"{prefix}ended late, failed by the guard"
    if last.exception:
        return f"{prefix}{'stopped by' if last.escaped else 'raised'} {last.exception}"
    return prefix + ("killed" if last.died else "still running")


def format_limits(attempt: Attempt) -> str:
    soft, hard = attempt.soft_limit, attempt.hard_limit
    if soft and hard:
        return f"a {soft:g} s soft and a {hard:g} s hard limit"
    return f"a {soft:g} s soft limit" if soft else f"a {hard:g} s limit" if hard else "no limit"


def format_pools(run: Run) -> str:
    return ", ".join(dict.fromkeys(worker.label for worker in run.workers))


def format_environment(run: Run) -> str:
    environment = run.environment
    celery, python = environment.get("celery", "?"), environment.get("python", "?")
    gevent = f", gevent {environment['gevent']}" if environment.get("gevent") else ""
    method = environment.get("replaced_start_method")
    start_method = f", prefork start method fork instead of {method}" if method else ""
    return (
        f"Celery {celery}{gevent}, Python {python}, "
        f"{run.server}, backend latency {run.backend_latency_ms:g} ms{start_method}"
    )


def format_state_counts(tasks: list[Task]) -> str:
    counts = Counter(task.writes[-1].label if task.writes else "PENDING" for task in tasks)
    return ", ".join(f"{count:,} {text}" for text, count in counts.most_common())


def format_headline(run: Run) -> str:
    """State the result in one sentence."""
    if not run.tasks:
        return "No task was sent"
    if len(run.tasks) == 1:
        return _format_task_summary(run.main)
    if len(run.tasks) == 2:
        return "; ".join(map(_format_task_clause, run.tasks))
    headline = f"{len(run.tasks):,} tasks: {format_state_counts(run.tasks)}"
    max_wait = max(task.waited or 0 for task in run.tasks)
    if max_wait >= _MIN_REPORTED_WAIT_SECONDS:
        headline += f"; the longest wait to start was {format_seconds(max_wait)}"
    return headline


def _format_reported_states(task: Task) -> str:
    if not task.writes:
        return "stored no state"
    labels = dict.fromkeys(write.label for write in task.writes if write.state != "STARTED")
    return "reported " + ", then ".join(labels or ["STARTED"])


def _format_task_summary(task: Task) -> str:
    states = _format_reported_states(task)
    if not task.starts:
        return f"{format_body_outcome(task).capitalize()}, and {states}"
    first = task.starts[0]
    limits = f" under {format_limits(first)}" if first.first_deadline else ""
    if len(task.starts) > 1:
        return f"Ran {_format_start_count(task)}{limits}, and {states}"
    duration = format_seconds(first.duration) + limits
    if first.finished:
        effect = f" (“{truncate_text(task.effects[-1], 30)}”)" if task.effects else ""
        stored_before_end = any(
            write.state != "STARTED" and write.at < (first.ended_at or 0) for write in task.writes
        )
        conjunction = "and" if stored_before_end else "then"
        return f"Ran {duration}, finished{effect}, {conjunction} {states}"
    if first.failed_by_guard:
        return f"Ran {duration}, was failed by the guard, and {states}"
    if first.cut_at is not None:
        return f"Still running after {duration}"
    ending = "Killed" if first.died else "Stopped" if first.escaped else f"Raised {first.exception}"
    return f"{ending} after {duration}, and {states}"


def _format_task_clause(task: Task) -> str:
    was_delayed = (task.waited or 0) >= _MIN_REPORTED_WAIT_SECONDS
    delay = f"waited {format_seconds(task.waited)}, " if was_delayed else ""
    outcome = f"ran {format_seconds(task.body_ran)}" if task.starts else format_body_outcome(task)
    if len(task.starts) > 1:
        outcome = f"ran {_format_start_count(task)}"
    return f"{task.short_name} {delay}{outcome} and {_format_reported_states(task)}"
