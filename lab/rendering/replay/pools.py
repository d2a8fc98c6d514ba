"""What each worker's pool is doing at an instant: its tasks, timers and signals."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from math import inf

from lab.analysis import AnalyzedRun
from lab.analysis.detectors.event_loop import find_blocking_periods
from lab.analysis.detectors.exception_handlers import is_foreign_timeout
from lab.analysis.findings import TOLERANCE_SECONDS
from lab.model import GREEN_POOLS, Attempt, Task, WorkerRecord
from lab.rendering import formatting
from lab.rendering.replay import prose
from lab.rendering.replay.schema import Activity, PoolView, Timer, Tone

# A task that gets a time slice this often is shown as taking turns, not as waiting.
_SHORT_WAIT_SECONDS = 0.02
_MAX_CONCURRENT_ATTEMPTS = 3


class PoolHistory:
    """`names` has the tasks that the replay follows. All others are only counted."""

    def __init__(self, run: AnalyzedRun, names: dict[Task, str]) -> None:
        self._run, self._names, self.ended_at = run, names, run.ended_at
        self.blocking_periods = list(find_blocking_periods(run))
        self._time_slices: dict[WorkerRecord | None, list[tuple[float, float, Attempt]]]
        self._time_slices = defaultdict(list)
        # The start and stop times of the other tasks' bodies.
        self._other_starts: dict[WorkerRecord | None, list[float]] = defaultdict(list)
        self._other_stops: dict[WorkerRecord | None, list[float]] = defaultdict(list)
        for attempt in run.attempts:
            slices = self._time_slices[attempt.worker]
            slices += [(start, end, attempt) for start, end, _ in attempt.time_slices]
            if attempt.task not in names and attempt.started_at is not None:
                self._other_starts[attempt.worker].append(attempt.started_at)
                self._other_stops[attempt.worker].append(attempt.stopped_at or inf)
        for slices in self._time_slices.values():
            slices.sort(key=lambda time_slice: time_slice[0])
        for times in *self._other_starts.values(), *self._other_stops.values():
            times.sort()

    def format_name(self, task: Task) -> str:
        return self._names.get(task, task.short_name)

    def find_running_attempt(self, worker: WorkerRecord, at: float) -> Attempt | None:
        """Return the attempt that has `worker`'s event loop."""
        slices = self._time_slices[worker]
        index = bisect_right(slices, at, key=lambda time_slice: time_slice[0])
        return slices[index - 1][2] if index and at < slices[index - 1][1] else None

    def build_views(self, at: float, running: Attempt | None) -> list[PoolView]:
        """`running` is an attempt that is known to be executing at this instant."""
        return [self._build_view(worker, at, running) for worker in self._run.workers]

    def _build_view(self, worker: WorkerRecord, at: float, running: Attempt | None) -> PoolView:
        attempts = [
            attempt
            for task in self._names
            for attempt in _find_current_attempts(task, at)
            if attempt.worker is worker
        ]
        if running is None or running.worker is not worker:
            running = self.find_running_attempt(worker, at)
        activities = [
            activity
            for attempt in attempts
            for activity in self._list_activities(attempt, worker, at, running)
        ]
        other_count = bisect_right(self._other_starts[worker], at)
        other_count -= bisect_right(self._other_stops[worker], at)
        if self._other_starts[worker]:
            text = f"{other_count:,} in progress"
            activities.append({"name": "Other tasks", "text": text, "tone": "muted"})
        title = "Event loop" if worker.pool in GREEN_POOLS else "Processes"
        title = "Threads" if worker.pool in ("threads", "solo") else title
        suffix = f" of worker “{worker.name}”" if len(self._run.workers) > 1 else ""
        signals = [signal for attempt in attempts for signal in _list_signals(attempt, at)]
        return {
            "title": f"{title}{suffix} ({worker.label})",
            "scheduler": self._describe_scheduler(worker, at, running, bool(signals)),
            "timers": [
                timer
                for attempt in attempts
                for timer in self._list_timers(attempt, at, attempt is running)
            ],
            "signals": list(dict.fromkeys(signals)),
            "activities": activities,
        }

    def _describe_scheduler(
        self, worker: WorkerRecord, at: float, running: Attempt | None, has_signaled: bool
    ) -> Activity:
        name = "Loop" if worker.pool in GREEN_POOLS else "Worker"
        name = "Parent" if worker.pool == "prefork" else name
        if worker.exited_at is not None and worker.exited_at <= at:
            return {"name": name, "text": "has exited", "tone": "muted"}
        if worker.pool == "prefork":
            text = "has signaled its child" if has_signaled else "keeps the timers"
            return {"name": name, "text": text, "tone": "muted"}
        if worker.pool not in GREEN_POOLS:
            return {"name": name, "text": "cannot interrupt a task", "tone": "muted"}
        if running is None:
            return {"name": name, "text": "free to run timers and tasks", "tone": "good"}
        task = prose.format_code(self.format_name(running.task))
        if self._is_blocking(running, at):
            return {"name": name, "text": f"blocked by {task}", "tone": "late"}
        return {"name": name, "text": f"has switched to {task}", "tone": "muted"}

    def _is_blocking(self, attempt: Attempt, at: float) -> bool:
        return any(
            period.attempt is attempt and period.started_at + 0.03 <= at < period.ended_at
            for period in self.blocking_periods
        )

    def _list_activities(
        self, attempt: Attempt, worker: WorkerRecord, at: float, running: Attempt | None
    ) -> Iterator[Activity]:
        name = self.format_name(attempt.task)
        text, tone = _describe_attempt(attempt, worker, at, attempt is running)
        if worker.pool == "prefork" and _has_started(attempt, at):
            process = attempt.process
            text = f"{prose.format_code(name)}: {text}"
            if process and process.ended_at is not None and process.ended_at <= at:
                text, tone = "has ended", "muted"
            yield {"name": "Child", "text": text, "tone": tone}
        else:
            yield {"name": name, "text": text, "tone": tone}
        kinds = [
            child.kind
            for child in attempt.children
            if child.started_at <= at < (attempt.get_child_end(child) or inf)
        ]
        is_orphan = at >= (attempt.stopped_at or inf)
        for kind in dict.fromkeys(kinds):
            count = f" ×{kinds.count(kind):,}" * (kinds.count(kind) > 1)
            text = "outlives the task" if is_orphan else "in progress"
            yield {"name": f"↳ {kind}{count}", "text": text, "tone": "late" if is_orphan else "ink"}

    def _list_timers(self, attempt: Attempt, at: float, is_running: bool) -> Iterator[Timer]:
        worker = attempt.worker
        has_stopped = at >= (attempt.stopped_at or inf) and not is_running
        for role in "soft", "hard":
            due = find_due_time(attempt, role)
            if due is None or worker is None or not _has_started(attempt, at):
                continue
            name = f"{attempt.get_limit(role):g} s {role} limit"
            name += f" of {self.format_name(attempt.task)}" * (len(self._names) > 1)
            fired_at = _find_fire_time(attempt, role)
            tone: Tone = "late" if at >= due else "work"
            text = ""
            if role not in worker.enforces:
                text, tone = "ignored", "muted"
            elif fired_at is not None and fired_at <= at:
                lateness = f" {formatting.format_seconds(fired_at - due)} late"
                text = "fired" + lateness * (fired_at - due >= 0.1)
            elif fired_at is None and has_stopped and attempt.cut_at is None:
                text, tone = "never fired" if attempt.reached_limit else "canceled", "muted"
                text = "canceled" if (attempt.stopped_at or 0) < due else text
            start = round(attempt.timer_at or 0, 4)
            yield {"name": name, "start": start, "due": round(due, 4), "text": text, "tone": tone}


def _has_started(attempt: Attempt, at: float) -> bool:
    return attempt.started_at is not None and attempt.started_at <= at


def _find_current_attempts(task: Task, at: float) -> list[Attempt]:
    """Return the attempts that are in progress, else the last that has been sent."""
    sent = [attempt for attempt in task.attempts if attempt.sent_at <= at + 1e-6]
    active = [item for item in sent if _has_started(item, at) and at <= (item.stopped_at or inf)]
    return active[-_MAX_CONCURRENT_ATTEMPTS:] or sent[-1:]


def find_due_time(attempt: Attempt, role: str) -> float | None:
    """Prefork's parent starts its timers a little before the child records the body's start."""
    deadline = attempt.get_deadline(role)
    if deadline is None or deadline == inf:
        return None
    return min(deadline, (_find_fire_time(attempt, role) or inf) - 1e-5)


def _find_fire_time(attempt: Attempt, role: str) -> float | None:
    reported_at = attempt.soft_limit_at if role == "soft" else attempt.limit_at
    times = [item.at for item in attempt.interrupts if item.role == role]
    if reported_at is None or is_foreign_timeout(attempt):
        return min(times, default=None)
    if role == "hard" and attempt.worker and attempt.worker.pool == "prefork":
        # The parent stores the failure before it reports the limit.
        earliest = (attempt.get_deadline(role) or inf) - TOLERANCE_SECONDS
        writes = (item for item in attempt.task.writes if item.exception == "TimeLimitExceeded")
        times += [write.at for write in writes if write.at >= earliest]
    return min([*times, reported_at])


def _list_signals(attempt: Attempt, at: float) -> Iterator[str]:
    process = attempt.process
    if not attempt.worker or attempt.worker.pool != "prefork" or process is None:
        return
    if (_find_fire_time(attempt, "soft") or inf) <= at:
        yield "SIGUSR1"
    is_killed = process.killed and attempt.limit_at is not None and (process.ended_at or inf) <= at
    terminations = (item for item in attempt.interrupts if item.role in ("hard", "terminate"))
    if is_killed or any(interrupt.at <= at for interrupt in terminations):
        yield "SIGTERM"
    if is_killed and attempt.died:
        yield "SIGKILL"


def _describe_attempt(
    attempt: Attempt, worker: WorkerRecord, at: float, is_running: bool
) -> tuple[str, Tone]:
    if not _has_started(attempt, at):
        return ("not yet due" if at < attempt.due_at else "in the queue"), "muted"
    if attempt.cut_at is None and at >= (attempt.stopped_at or inf) and not is_running:
        return ("returned" if attempt.finished else "stopped"), "muted"
    if is_running or worker.pool not in GREEN_POOLS:
        return "running" if worker.pool in GREEN_POOLS else "in progress", "work"
    slices = attempt.time_slices
    index = bisect_right(slices, at, key=lambda time_slice: time_slice.started_at)
    wait = next((wait for wait in reversed(attempt.waits) if wait.at <= at), None)
    line = next((line for line in reversed(attempt.lines) if line.at <= at), None)
    if 0 < index < len(slices) and (line is None or line.omits) and (wait is None or wait.at < at):
        wait_seconds = slices[index].started_at - slices[index - 1].ended_at
        if wait_seconds < _SHORT_WAIT_SECONDS:
            return "running, with short waits", "work"
    is_current = wait is not None and (line is None or line.at <= wait.at)
    reason = prose.find_wait_reason(wait.stack) if wait and is_current else None
    return (f"waiting for {reason}" if reason else "waiting"), "ink"
