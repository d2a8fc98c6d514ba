"""Convert a run into lanes of spans and marks. Positions are in seconds, not pixels."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from math import inf
from pathlib import PurePath
from typing import NamedTuple

from lab.analysis import Finding
from lab.analysis.detectors.event_loop import find_blocking_periods
from lab.analysis.detectors.exception_handlers import find_swallowing_handler
from lab.analysis.findings import TOLERANCE_SECONDS
from lab.model import Attempt, Run, Task, WorkerRecord
from lab.model.entities import GREEN_POOLS
from lab.rendering import formatting

CUT_OFF_LABEL = "cut off by the lab"
UNSTARTED_LABEL = "received, never started"
_MAX_TASK_LANES = 8
_MAX_ROWS = 5
_STATE_MARKS = {
    "SUCCESS": ("circle", "success"),
    "FAILURE": ("cross", "overdue"),
    "REVOKED": ("square", "overdue"),
}


class Span(NamedTuple):
    """`style` is a key of `layout.STYLES`. Without a `label`, the style's own is used."""

    started_at: float
    ended_at: float
    style: str
    label: str | None = None


class Mark(NamedTuple):
    """`shape` is a kind of `scene.make_marker`, or `deadline` for a line across the row."""

    at: float
    label: str
    shape: str
    color: str
    below: bool = False


@dataclass
class Row:
    name: str
    spans: list[Span] = field(default_factory=list)
    marks: list[Mark] = field(default_factory=list)
    # An aggregate row plots a count, given as `(time, increment)` pairs.
    count_changes: list[tuple[float, int]] = field(default_factory=list)
    count_label: str = ""
    color: str = "running"


@dataclass
class Lane:
    title: str
    note: str
    rows: list[Row]
    warning: str = ""


def build_lanes(run: Run, findings: list[Finding]) -> list[Lane]:
    """Return the lanes of `run`. Above `_MAX_TASK_LANES` tasks, most are aggregated by name."""
    if len(run.tasks) > _MAX_TASK_LANES:
        affected_tasks = list(dict.fromkeys(finding.task for finding in findings))
        lanes = [_build_task_lane(run, task, findings) for task in affected_tasks[:3]]
        lanes += _build_aggregate_lanes(run)
    else:
        lanes = [_build_task_lane(run, task, findings) for task in run.tasks]
    for worker in run.workers:
        attempts = [
            attempt
            for attempt in run.attempts
            if attempt.worker is worker and attempt.duration is not None
        ]
        note = f"of {worker.name}" if len(run.workers) > 1 else ""
        if attempts and worker.pool in GREEN_POOLS:
            lanes.append(Lane("Event loop", note, _build_event_loop_rows(run, worker, attempts)))
        elif attempts and any(process.ended_at for process in worker.children):
            lanes.append(Lane("Pool processes", note, _build_process_rows(run, worker, attempts)))
    marks = [Mark(at, label, "triangle", "foreground") for at, label in run.marks]
    marks += [Mark(at, label, "diamond", "effect") for at, label in run.loose_effects]
    for worker in run.workers:
        if worker.exited_at is not None:
            marks.append(Mark(worker.exited_at, f"{worker.name} exited", "square", "muted"))
    if marks:
        lanes.append(Lane("Outside the tasks", "", [Row("", [Span(0, inf, "line")], marks)]))
    return lanes


def compute_end_time(run: Run) -> float:
    """Return the time of the last event that the timeline displays."""
    times = [attempt.stopped_at or 0 for attempt in run.attempts]
    times += [write.at for task in run.tasks for write in task.writes]
    times += [at for at, _ in run.marks + run.loose_effects]
    times += [worker.exited_at or 0 for worker in run.workers]
    processes = [process for worker in run.workers for process in worker.children]
    times += [max(process.started_at, process.ended_at or 0) for process in processes]
    children = (child for attempt in run.attempts for child in attempt.children)
    times += [child.ended_at or run.ended_at for child in children]
    latest = max(times, default=0) if not run.cut_off else run.ended_at
    latest = latest or run.ended_at
    if len(run.tasks) > _MAX_TASK_LANES:  # An aggregated lane shows no deadline.
        return max(latest, 0.01)
    # Include a deadline that was nearly reached, to show the remaining margin.
    deadlines = (
        attempt.get_deadline(role) or 0 for attempt in run.attempts for role in ("soft", "hard")
    )
    return max([latest, 0.01, *(at for at in deadlines if at < 2.5 * latest)])


def _build_task_lane(run: Run, task: Task, findings: list[Finding]) -> Lane:
    rows: list[Row] = []
    row_end_times: list[float] = []
    for attempt in task.attempts:
        start_time = attempt.due_at if attempt.started_at is None else attempt.started_at
        index = next(
            (index for index, at in enumerate(row_end_times) if at <= start_time), len(rows)
        )
        if index == len(rows) and index < _MAX_ROWS:
            rows.append(Row("again" if rows else "did"))
            row_end_times.append(0)
        index = min(index, len(rows) - 1)
        row_end_times[index] = attempt.stopped_at or start_time
        rows[index].spans += _build_attempt_spans(run, attempt)
        rows[index].marks += _build_attempt_marks(attempt)
    rows += _build_child_rows(run, task)
    rows.append(_build_state_row(run, task))
    workers = dict.fromkeys(attempt.worker for attempt in task.attempts if attempt.worker)
    note = (
        ", ".join(_format_worker_note(worker) for worker in workers) if len(run.workers) > 1 else ""
    )
    warning = ", ".join(
        _format_finding(finding)
        for finding in findings
        if task is finding.task or task in finding.also
    )
    return Lane(formatting.format_call(task), note, rows, warning)


def _format_worker_note(worker: WorkerRecord) -> str:
    return f"on {worker.name} ({worker.label})"


def _format_finding(finding: Finding) -> str:
    if finding.frame is None or finding.frame == finding.task.frame:
        return finding.kind
    is_task_file = finding.task.frame and finding.task.frame.file == finding.file
    prefix = "line " if is_task_file else f"{PurePath(finding.frame.file).name}:"
    code = formatting.truncate_text(finding.source.partition("  #")[0], 24)
    return f"{finding.kind} ({prefix}{finding.line}{code and ': '}{code})"


def _build_attempt_spans(run: Run, attempt: Attempt) -> Iterator[Span]:
    started_at, stopped_at = attempt.started_at, attempt.stopped_at
    abandoned_at = (
        attempt.closed_at or (attempt.worker and attempt.worker.exited_at) or run.ended_at
    )
    dequeued_at = abandoned_at if started_at is None else started_at
    if attempt.due_at > attempt.sent_at:
        yield Span(attempt.sent_at, min(attempt.due_at, dequeued_at), "scheduled")
    is_unstarted = started_at is None and attempt.received_at is not None
    yield Span(attempt.due_at, dequeued_at, "queued", UNSTARTED_LABEL if is_unstarted else None)
    if started_at is None or stopped_at is None:
        return
    is_green_pool = attempt.worker is not None and attempt.worker.pool in GREEN_POOLS
    deadline = attempt.get_deadline("hard") or attempt.get_deadline("soft") or inf
    if attempt.worker and "soft" not in attempt.worker.enforces:
        deadline = attempt.first_deadline or deadline
    if stopped_at - deadline < TOLERANCE_SECONDS / 4:  # This is within a timer's precision.
        deadline = inf
    periods = [(started_at, stopped_at, "waiting" if is_green_pool else "running")]
    periods += [(start, min(end, stopped_at), "running") for start, end, _ in attempt.time_slices]
    for start_time, ended_at, style in periods:
        yield Span(start_time, min(ended_at, deadline), style)
        yield Span(max(start_time, deadline), ended_at, f"{style}_overdue")


def _build_attempt_marks(attempt: Attempt) -> Iterator[Mark]:
    if attempt.started_at is not None and attempt is not attempt.task.starts[0]:
        yield Mark(
            attempt.started_at, "retry" if attempt.retries else "ran again", "circle", "running"
        )
    for role in "soft", "hard":
        at = attempt.get_deadline(role)
        # A deadline that was not reached would be drawn over a later attempt, so omit it.
        is_visible = attempt.reached_limit or len(attempt.task.attempts) == 1
        if at is not None and attempt.worker and is_visible:
            kind = "soft " if role == "soft" else "hard " if attempt.soft_limit else ""
            ignored = "" if role in attempt.worker.enforces else ", ignored"
            yield Mark(
                at, f"{attempt.get_limit(role):g} s {kind}limit{ignored}", "deadline", "foreground"
            )
    for interrupt in attempt.interrupts:
        catch = find_swallowing_handler(attempt, interrupt)
        if catch:
            text = f"{interrupt.exception} swallowed by {catch.frame.function}()"
            # A Retry is recorded when it is constructed, but raised only after the publish.
            first = (interrupt.handlers or [catch])[0]
            yield Mark(
                first.at if interrupt.role == "retry" else interrupt.at, text, "triangle", "overdue"
            )
        elif interrupt.role != "retry":
            caught = interrupt.dropped if interrupt is not attempt.escaped else None
            text = f"caught by {caught.frame.function}()" if caught else "raised"
            yield Mark(interrupt.at, f"{interrupt.exception} {text}", "triangle", "foreground")
    if attempt.exception and not attempt.escaped and attempt.ended_at is not None:
        text = "failed by the guard" if attempt.failed_by_guard else f"raised {attempt.exception}"
        yield Mark(attempt.ended_at, text, "triangle", "foreground")
    if attempt.cut_at is not None:
        yield Mark(attempt.cut_at, CUT_OFF_LABEL, "square", "muted")
    for at, label in attempt.effects:
        yield Mark(at, label, "diamond", "effect")


def _build_child_rows(run: Run, task: Task) -> Iterator[Row]:
    children = [(attempt, child) for attempt in task.attempts for child in attempt.children]
    for kind, count in Counter(child.kind for _, child in children).items():
        row, label = Row("child"), kind if count == 1 else f"{kind} ×{count:,}"
        for attempt, child in children:
            if child.kind == kind:
                ended_at = attempt.get_child_end(child) or run.ended_at
                deadline = attempt.first_deadline or ended_at
                row.spans.append(Span(child.started_at, min(ended_at, deadline), "running", label))
                overdue_at = max(deadline, child.started_at)
                if ended_at - overdue_at > TOLERANCE_SECONDS / 4:
                    row.spans.append(
                        Span(overdue_at, ended_at, "running_overdue", f"{label}, past the limit")
                    )
        yield row


def _build_state_row(run: Run, task: Task) -> Row:
    row = Row("said", [Span(task.attempts[0].sent_at if task.attempts else 0, inf, "line")])
    for write in task.writes:
        shape, color = _STATE_MARKS.get(write.state, ("square", "muted"))
        row.marks.append(Mark(write.at, write.label, shape, color, below=True))
    if not task.writes:
        row.spans[0] = row.spans[0]._replace(label="nothing stored: PENDING")
    last = task.attempts[-1] if task.attempts else None
    if last and last.started_at is None and last.due_at > run.ended_at:
        text = f"scheduled for {last.due_at - last.sent_at:,.0f} s later"
        row.marks.append(Mark(last.sent_at, text, "triangle", "muted", below=True))
    return row


def _build_event_loop_rows(run: Run, worker: WorkerRecord, attempts: list[Attempt]) -> list[Row]:
    rows = [_build_blocking_row(run, worker, attempts), _build_timer_row(worker, attempts)]
    return [row for row in rows if row.spans]


def _build_blocking_row(run: Run, worker: WorkerRecord, attempts: list[Attempt]) -> Row:
    periods_by_name = defaultdict(list)
    for period in find_blocking_periods(run):
        if period.attempt.worker is worker:
            periods_by_name[period.attempt.task.short_name].append(period)
    row = Row("held", [Span(0, inf, "line", None if periods_by_name else "never held for long")])
    # Adjacent bars are merged, so each label must also be correct for several spans together.
    for attempt in attempts:
        for started_at, ended_at, _ in attempt.time_slices:
            row.spans.append(Span(started_at, ended_at, "running", "in short turns"))
    for name, periods in periods_by_name.items():
        duration = formatting.format_seconds(max(period.seconds for period in periods))
        if len(periods) > 1:
            duration = f"up to {duration} at a time"
        label = f"held by {name} for {duration}"
        for period in periods:
            row.spans.append(Span(period.started_at, period.ended_at, "blocking", label))
    return row


def _build_timer_row(worker: WorkerRecord, attempts: list[Attempt]) -> Row:
    row = Row("timer")
    for attempt in attempts if "hard" in worker.enforces else ():
        deadline = attempt.get_deadline("hard")
        ended_at = attempt.limit_at or attempt.stopped_at or 0
        fired_at = min(attempt.hard_raised_at or ended_at, ended_at)
        if deadline is not None and fired_at - deadline > TOLERANCE_SECONDS / 2:
            label = f"overdue by {formatting.format_seconds(fired_at - deadline)}"
            row.spans.append(Span(deadline, fired_at, "timer_overdue", label))
    return row


def _build_process_rows(run: Run, worker: WorkerRecord, attempts: list[Attempt]) -> list[Row]:
    rows = []
    first_exit_at = min(child.ended_at for child in worker.children if child.ended_at is not None)
    for process in worker.children:
        process_attempts = [attempt for attempt in attempts if attempt.process is process]
        is_replacement = process.started_at > first_exit_at - TOLERANCE_SECONDS
        if not process_attempts and not is_replacement:
            continue
        row = Row("new" if is_replacement else "child")
        row.spans.append(Span(process.started_at, process.ended_at or inf, "idle"))
        for attempt in process_attempts:
            started_at, stopped_at = attempt.started_at or 0, attempt.stopped_at or 0
            row.spans.append(Span(started_at, stopped_at, "running", attempt.task.short_name))
        if process.ended_at is not None:
            ending = "killed" if process.killed else "exited"
            if worker.exited_at is None and len(worker.children) <= worker.concurrency:
                ending += ", not yet replaced"
            row.marks.append(Mark(process.ended_at, ending, "cross", "overdue"))
        if is_replacement:
            row.marks.append(
                Mark(process.started_at, "replacement", "circle", "running", below=True)
            )
        rows.append(row)
    return rows[:_MAX_ROWS]


def _build_aggregate_lanes(run: Run) -> Iterator[Lane]:
    """Yield a lane for each of the most common names, and one for all the other tasks."""
    counts = Counter(task.name for task in run.tasks).most_common()
    names = {name for name, _ in counts}
    if len(counts) > _MAX_ROWS:
        names = {name for name, count in counts[: _MAX_ROWS - 1] if count > 1}
    groups = [[task for task in run.tasks if task.name == name] for name, _ in counts[: len(names)]]
    titles = [tasks[0].short_name for tasks in groups] + ["Other tasks" if names else "All tasks"]
    if other_tasks := [task for task in run.tasks if task.name not in names]:
        groups.append(other_tasks)
    for title, tasks in zip(titles, groups, strict=False):
        queued = Row("", count_label="in the queue", color="faint")
        running = Row("did", count_label="running")
        for attempt in (attempt for task in tasks for attempt in task.attempts):
            dequeued_at = attempt.started_at or attempt.closed_at or run.ended_at
            if attempt.due_at <= dequeued_at:
                queued.count_changes += [(attempt.due_at, 1), (dequeued_at, -1)]
            if attempt.started_at is not None:
                running.count_changes += [
                    (attempt.started_at, 1),
                    (attempt.stopped_at or run.ended_at, -1),
                ]
        rows_by_state: dict[str, Row] = {}
        for write in (task.writes[-1] for task in tasks if task.writes):
            color = _STATE_MARKS.get(write.state, ("", "muted"))[1]
            row = Row("said", count_label=f"{write.state} so far", color=color)
            rows_by_state.setdefault(write.state, row).count_changes.append((write.at, 1))
        rows = [row for row in (queued, running, *rows_by_state.values()) if row.count_changes]
        yield Lane(f"{title} ×{len(tasks):,}", "", rows)
