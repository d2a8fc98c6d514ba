"""The moments outside an attempt's call stack: messages, deadlines, signals and stored states."""

import json
from collections.abc import Iterator
from itertools import pairwise
from math import inf

from lab.analysis import AnalyzedRun
from lab.analysis.detectors.exception_handlers import is_foreign_timeout
from lab.analysis.findings import TOLERANCE_SECONDS
from lab.model import FINAL_STATES, GREEN_POOLS, Attempt, Task, Write
from lab.rendering import formatting
from lab.rendering.replay.moment import EMPTY_STACK, Moment
from lab.rendering.replay.pools import PoolHistory, find_due_time
from lab.rendering.replay.prose import compute_overrun, format_code, format_limit, is_signal_delayed
from lab.rendering.replay.schema import Prose, Tone

STATE_TONES: dict[str, Tone] = {"SUCCESS": "good", "FAILURE": "late", "REVOKED": "late"}
_EXECUTORS = {"prefork": "a child process", "threads": "a thread", "solo": "the main thread"}


def describe_start(attempt: Attempt, name: str) -> Prose:
    worker = attempt.worker
    executor = _EXECUTORS.get(worker.pool, "a greenlet") if worker else "a worker"
    again = " again" * (attempt is not attempt.task.starts[0])
    is_late = (attempt.waited or 0) >= 0.25
    delay = (
        f"After {formatting.format_seconds(attempt.waited)} in the queue, the" if is_late else "The"
    )
    pool = f"{worker.pool} " if worker else ""
    limits = [format_limit(attempt, role) for role in ("soft", "hard") if attempt.get_limit(role)]
    suffix = f", with a {' and a '.join(limits)}" if limits else ""
    return f"{delay} {pool}worker starts {format_code(name)}{again} in {executor}{suffix}."


def format_result(task: Task, write: Write) -> str:
    """Return the state with its exception, or with the task's result if this is the last."""
    if write.state == "SUCCESS" and write is task.writes[-1] and task.result is not None:
        result = json.dumps(task.result, ensure_ascii=False)
        return f"SUCCESS ({formatting.truncate_text(result, 32)})"
    return write.label


def list_task_moments(task: Task, name: str, history: PoolHistory) -> Iterator[Moment]:
    subject = format_code(name)
    for index, attempt in enumerate(task.attempts):
        yield _build_message_moment(attempt, task.attempts[index - 1] if index else None, subject)
        if attempt.started_at is not None:
            yield from _list_deadlines(attempt, subject, history)
            yield from _list_endings(attempt, subject)
            yield from _list_children(attempt, subject)
        for at, label in attempt.effects:
            when = ", past its limit" if compute_overrun(attempt, at) else ""
            caption = f"{subject} has a side effect{when}: {format_code(label)}."
            yield Moment(at, "effect", caption, attempt, "effect")
    for previous, write in pairwise([None, *task.writes]):
        assert write is not None
        received = [item for item in task.attempts if (item.received_at or 0) <= write.at]
        started = [item for item in received if (item.started_at or inf) <= write.at]
        writer = next(reversed(started or received), None)
        state = format_code(format_result(task, write))
        caption = _describe_write(write, previous, started[-1] if started else None, state, subject)
        yield Moment(write.at, "state", f"{caption}.", writer, STATE_TONES.get(write.state, "ink"))


def _describe_write(
    write: Write, previous: Write | None, attempt: Attempt | None, state: Prose, subject: Prose
) -> Prose:
    if attempt is None or write.state not in FINAL_STATES:
        return f"Celery stores {state} for {subject}"
    is_prefork = attempt.worker is not None and attempt.worker.pool == "prefork"
    is_parent = is_prefork and write.exception in ("TimeLimitExceeded", "WorkerLostError")
    caption = f"{'The parent' if is_parent else 'Celery'} stores {state} for {subject}"
    if previous and previous.label == write.label:
        if is_parent and write.exception == "TimeLimitExceeded" and _is_during(previous, attempt):
            return f"{caption} again, because two of Celery's callbacks each store it"
        return f"{caption} once more"
    if previous and previous.state in FINAL_STATES:
        return f"{caption}, which overwrites {format_code(previous.state)}"
    if write.at < (attempt.stopped_at or 0):
        if any((item.ended_at or inf) <= write.at for item in _list_duplicates(attempt)):
            return f"{caption}, while a second delivery of its message is still running"
        return f"{caption}, while its body is still running"
    if write.state == "FAILURE" and attempt.finished:
        return f"{caption}, although its body ran to the end"
    if write.state == "SUCCESS" and _has_overrun(attempt):
        reason = ", because the timeout never reached Celery" * bool(attempt.limit_interrupts)
        return caption + (reason or ", although it ran past its limit")
    return caption


def _is_during(write: Write, attempt: Attempt) -> bool:
    return write.at >= (attempt.first_deadline or inf) - TOLERANCE_SECONDS


def _list_duplicates(attempt: Attempt) -> list[Attempt]:
    """Return the other attempts of the task whose bodies were running when this one started."""
    others = (item for item in attempt.task.starts if item is not attempt)
    return [item for item in others if (item.stopped_at or inf) > (attempt.started_at or 0)]


def list_run_moments(run: AnalyzedRun) -> Iterator[Moment]:
    for at, label in run.marks:
        yield Moment(at, "mark", f"The client marks this moment: {format_code(label)}.", None)
    for at, label in run.loose_effects:
        caption = f"Code outside the task's body has a side effect: {format_code(label)}."
        yield Moment(at, "effect", caption, None, "effect")
    for worker in run.workers:
        if worker.exited_at is not None:
            status = worker.exit_code or 0
            action = (
                f"is ended by signal {-status}" if status < 0 else f"exits with status {status}"
            )
            caption = f"Worker {format_code(worker.name)} {action}."
            yield Moment(worker.exited_at, "exit", caption, None)


def _has_overrun(attempt: Attempt) -> bool:
    stopped_at = attempt.stopped_at or 0
    is_past_hard_limit = stopped_at > (attempt.get_deadline("hard") or stopped_at)
    return is_past_hard_limit or compute_overrun(attempt, stopped_at) > 0


def _build_message_moment(attempt: Attempt, previous: Attempt | None, subject: Prose) -> Moment:
    delay = attempt.due_at - attempt.sent_at
    due = f", to run {formatting.format_seconds(delay)} later" if delay > TOLERANCE_SECONDS else ""
    if previous is None:
        caption = f"A message for {subject} is sent to the broker{due}."
    elif attempt.retries != previous.retries:
        caption = f"A message for a retry of {subject} is sent to the broker{due}."
    else:
        caption = f"The message for {subject} goes back to the queue, to be delivered again."
    return Moment(max(attempt.sent_at, 0), "send", caption, attempt)


def _list_deadlines(attempt: Attempt, subject: Prose, history: PoolHistory) -> Iterator[Moment]:
    worker = attempt.worker
    for role in "soft", "hard":
        deadline = find_due_time(attempt, role)
        if worker is None or deadline is None or deadline > (attempt.stopped_at or 0):
            continue
        limit = f"{format_limit(attempt, role)} of {subject}"
        running = history.find_running_attempt(worker, deadline)
        raised_at = next((item.at for item in attempt.interrupts if item.role == role), None)
        is_prompt = raised_at is not None and raised_at - deadline < TOLERANCE_SECONDS
        if role not in worker.enforces:
            caption = f"The {limit} passes, but the {worker.pool} pool ignores {role} limits."
        elif worker.pool in GREEN_POOLS and running and not is_prompt:
            blocker = format_code(history.format_name(running.task))
            caption = f"The {limit} passes, but its timer cannot fire: {blocker} blocks the loop."
            if worker.guarded and running is attempt:
                caption = (
                    f"The {limit} passes, and the guard waits for a safe point: "
                    "a yield, or an iteration of a loop in your code."
                )
        else:
            caption = f"The {limit} passes."
        yield Moment(deadline, "limit", caption, attempt, "late")
        if role == "soft" and worker.pool == "prefork" and is_signal_delayed(attempt):
            caption = (
                "The parent sends SIGUSR1, but Python runs no signal handler inside this call."
            )
            yield Moment(attempt.soft_limit_at or deadline, "signal", caption, attempt, "late")


def _list_endings(attempt: Attempt, subject: Prose) -> Iterator[Moment]:
    worker, process = attempt.worker, attempt.process
    is_prefork = worker is not None and worker.pool == "prefork"
    if attempt.limit_at is not None and attempt.hard_raised_at is None and not is_prefork:
        ended = attempt.ended_at is not None and attempt.ended_at <= attempt.limit_at
        if is_foreign_timeout(attempt):
            caption = "Celery takes the task's own `Timeout` for that of its time limit."
            yield Moment(attempt.limit_at, "timer", caption, attempt, "late")
        elif ended and not attempt.failed_by_guard:
            caption = "Storing the result yields to the event loop, so the overdue timer fires now."
            yield Moment(attempt.limit_at, "timer", caption, attempt, "late")
    if attempt.cut_at is not None:
        caption = f"{subject} is still running when the lab ends the run."
        yield Moment(attempt.cut_at, "cut", caption, attempt, "late")
    if process is None or process.ended_at is None:
        return
    is_killed = is_prefork and process.killed and attempt.limit_at is not None
    if attempt.died and is_killed:
        cause = "is still running after SIGTERM"
        if not attempt.hard_raised_at:
            cause = "does not react to SIGTERM inside this call"
        caption = f"The child {cause}, so the parent ends it with SIGKILL."
        yield Moment(process.ended_at, "kill", caption, attempt, "late", EMPTY_STACK)
    elif attempt.died:
        caption = f"The process that runs {subject} dies, and no cleanup runs."
        yield Moment(process.ended_at, "kill", caption, attempt, "late", EMPTY_STACK)
    elif is_killed:
        yield Moment(
            process.ended_at,
            "kill",
            "The child process ends, and the pool will replace it.",
            attempt,
        )


def _list_children(attempt: Attempt, subject: Prose) -> Iterator[Moment]:
    for child in attempt.children[:3]:
        yield Moment(child.started_at, "child", f"{subject} starts a {child.kind}.", attempt)
        if child.ended_at is not None:
            overrun = child.ended_at - (attempt.stopped_at or 0)
            is_late = overrun >= TOLERANCE_SECONDS
            lateness = f", {formatting.format_seconds(overrun)} after the task did" * is_late
            caption = f"The {child.kind} of {subject} ends{lateness}."
            yield Moment(child.ended_at, "child", caption, attempt, "late" if is_late else "ink")
