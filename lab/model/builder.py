"""Apply events, one at a time, to a `Run`."""

from itertools import dropwhile
from typing import assert_never

from celery_timeout_agent import protocol
from lab.model.entities import (
    Attempt,
    Catch,
    Child,
    Effect,
    Frame,
    HandledException,
    Hook,
    Interrupt,
    Line,
    Process,
    Sample,
    Stack,
    Task,
    TimeSlice,
    WorkerRecord,
    Write,
)
from lab.model.run import Run


class InconsistentRecordError(ValueError):
    """An event refers to something that no earlier event introduced."""

    def __init__(self, event_index: int, description: str) -> None:
        super().__init__(f"event {event_index} {description}")
        self.event_index, self.description = event_index, description


def apply_recorded_events(run: Run) -> None:
    """Fill `run` from its finished record. Times count from the first message that was sent."""
    events = run.record["events"]
    builder = RunBuilder(run, next((event["t"] for event in events if event["kind"] == "sent"), 0))
    for index, event in enumerate(events):
        try:
            builder.apply_event(event)
        except LookupError as error:
            description = f"({event['kind']}) has an undefined reference: {error}"
            raise InconsistentRecordError(index, description) from error
    builder.finish_run()


class RunBuilder:
    """Keeps `run` up to date with the events so far, and indexes it by the ids in those events."""

    def __init__(self, run: Run, origin: float = 0.0) -> None:
        self.run = run
        self.origin = origin
        self.tasks_by_id: dict[str, Task] = {}
        self.attempts_by_number: dict[int, Attempt] = {}
        self.children_by_key: dict[str, Child] = {}
        self.processes_by_pid: dict[int, Process] = {}
        self.workers_by_name: dict[str, WorkerRecord] = {}
        self.unconfirmed_writes: dict[str, tuple[Task, Write]] = {}
        self._step_names: dict[str, str] = {}

    def apply_event(self, event: protocol.Event) -> None:
        run, at = self.run, event["t"] - self.origin
        run.ended_at = max(run.ended_at, at)
        workers, attempts = self.workers_by_name, self.attempts_by_number
        # The kinds that every task has come first, because cases are tried in order.
        match event["kind"]:
            case "hook":
                self._apply_hook(event, at)
            case "sent":
                task = self._get_task(event["id"])
                task.name, task.arguments = event["name"], str(event["arguments"])
                due_at = event["due"] - self.origin
                self._add_attempt(task, at, due_at, event["retries"], event["queue"] or "")
            case "received":
                self._apply_received(event, at)
            case "started":
                attempt = attempts[event["attempt"]]
                attempt.started_at, attempt.timer_at = at, event["timer"] - self.origin
                attempt.soft_limit, attempt.hard_limit = event["soft"], event["hard"]
                attempt.process = self.processes_by_pid.get(event["pid"])
            case "ended":
                self._apply_ended(event, at)
            case "writing":
                state = str(event["state"])  # `update_state` accepts any value, by default None.
                write = Write(at, state, event.get("exception"), event.get("message", ""))
                self.unconfirmed_writes[event["write"]] = self._get_task(event["id"]), write
            case "written":
                task, write = self.unconfirmed_writes.pop(event["write"])
                task.writes.append(write)
                task.writes.sort(key=lambda write: write.at)
            case "closed":
                attempts[event["attempt"]].closed_at = at
            case "result":
                self._get_task(event["id"]).result = event["value"]
            case "effect":
                number = event["attempt"]
                source = None if number is None else attempts.get(number)
                (source.effects if source else run.loose_effects).append(Effect(at, event["label"]))
            case "turns":
                for number, start, end, iteration in event["turns"]:
                    time_slice = TimeSlice(start - self.origin, end - self.origin, iteration)
                    attempts[number].time_slices.append(time_slice)
            case "holding":
                attempt = attempts[event["attempt"]]
                attempt.blocking_since = event["since"] - self.origin
                stack = self._build_stack(event["stack"])
                attempt.samples.append(Sample(at, event["seconds"], stack))
            case "overdue":
                stack = self._build_stack(event["stack"])
                attempts[event["attempt"]].overdue.append(Sample(at, 0, stack))
            case "limit":
                attempt = attempts[event["attempt"]]
                if event["soft"]:
                    attempt.soft_limit_at = at
                elif attempt.limit_at is None:
                    attempt.limit_at = at
            case "raised":
                self._apply_raised(event, at)
            case "handling" | "dropped":
                self._apply_caught(event, at)
            case "line":
                self._apply_line(event, at)
            case "exception":
                self._apply_exception(event)
            case "waiting":
                stack = self._build_stack(event["stack"])
                attempts[event["attempt"]].waits.append(Sample(at, 0, stack))
            case "requeued":
                self._apply_requeued(attempts[event["attempt"]], at)
            case "spawned":
                key, stack = event["child"], self._build_stack(event["stack"])
                child = Child(key, event["what"], at, stack, event["background"], event["pid"])
                self.children_by_key[key] = child
                attempts[event["attempt"]].children.append(child)
            case "child-ended":
                self.children_by_key[event["child"]].ended_at = at
            case "worker-launched":
                worker = workers[event["worker"]] = WorkerRecord(event["worker"], event["pool"])
                worker.unpatched = event.get("unpatched", False)
                run.workers.append(worker)
            case "worker-ready":
                self._apply_worker_ready(event, at)
            case "listening":
                workers[event["worker"]].listening = True
            case "start-method-replaced":
                workers[event["worker"]].replaced_start_method = event["method"]
            case "worker-failed":
                workers[event["worker"]].failure = event["message"]
            case "worker-exited":
                worker = workers[event["worker"]]
                worker.exit_code, worker.exited_at = event["code"], at
                if worker.pid:
                    self.processes_by_pid[worker.pid].ended_at = at
            case "process-started":
                process = self.processes_by_pid[event["pid"]] = Process(event["pid"], at)
                workers[event["worker"]].children.append(process)
            case "process-ended":
                process = self.processes_by_pid[event["pid"]]
                process.killed |= event["killed"]
                if process.ended_at is None:
                    process.ended_at = at
            case "stall":
                run.stalls.append((at - event["seconds"], at))
            case "cpu-wait":
                workers[event["worker"]].cpu_waits.append((at - event["seconds"], at))
            case "mark":
                run.marks.append(Effect(at, event["label"]))
            case "end":
                pass
            case _:
                assert_never(event)

    def finish_run(self) -> None:
        """End the bodies and time slices that were still in progress at the last event."""
        for attempt in self.run.attempts:
            if attempt.started_at is not None and attempt.stopped_at is None:
                attempt.cut_at = self.run.ended_at
            since, stopped_at = attempt.blocking_since, attempt.stopped_at
            if since is None or stopped_at is None:
                continue
            if all(time_slice.ended_at <= since for time_slice in attempt.time_slices):
                attempt.time_slices.append(TimeSlice(since, max(since, stopped_at), -1))

    def _build_frame(self, row: protocol.FrameRow) -> Frame:
        file, line, function, library = row
        source = self.run.record["sources"].get(f"{file}:{line}", "")
        return Frame(file, line, function, library, source)

    def _build_stack(self, rows: list[protocol.FrameRow]) -> Stack:
        """Return the stack from the task's own function on, without Celery's wrappers."""
        return tuple(dropwhile(lambda frame: frame.is_celery_wrapper, map(self._build_frame, rows)))

    def _get_task(self, task_id: str) -> Task:
        """Return the task with this id, adding it to the run if it is new."""
        task = self.tasks_by_id.get(task_id)
        if task is None:
            task = self.tasks_by_id[task_id] = Task(task_id, self._step_names.get(task_id, ""))
            self.run.tasks.append(task)
        return task

    def _add_attempt(
        self, task: Task, at: float, due_at: float, retries: int, queue: str
    ) -> Attempt:
        attempt = Attempt(task, at, due_at, retries, queue)
        task.attempts.append(attempt)
        self.run.attempts.append(attempt)
        return attempt

    def _apply_worker_ready(self, event: protocol.WorkerReady, at: float) -> None:
        worker = self.workers_by_name[event["worker"]]
        worker.pool, worker.pid = event["pool"], event["pid"]
        worker.guarded, worker.enforces = event["guarded"], event["enforces"]
        worker.concurrency, worker.queues = event["concurrency"], event["queues"]
        worker.tasks, worker.aliases = event["tasks"], event["aliases"]
        worker.versions = event["versions"]
        self.processes_by_pid[worker.pid] = Process(worker.pid, at)

    def _apply_received(self, event: protocol.TaskReceived, at: float) -> None:
        task, worker = self._get_task(event["id"]), self.workers_by_name[event["worker"]]
        task.name = event["name"]
        metadata = worker.tasks.get(task.name)
        if task.frame is None and metadata and metadata["frame"]:
            task.frame = self._build_frame(metadata["frame"])
        for attempt in task.attempts:
            if attempt.received_at is None and attempt.retries == event["retries"]:
                break
        else:  # The broker has redelivered the message.
            due_at = event["due"] - self.origin if "due" in event else at
            attempt = self._add_attempt(task, at, due_at, event["retries"], "")
        self._step_names.update(event.get("steps", {}))
        attempt.received_at, attempt.worker, attempt.message_id = at, worker, event["message"]
        self.attempts_by_number[event["attempt"]] = attempt

    def _apply_requeued(self, attempt: Attempt, at: float) -> None:
        if not attempt.requeued:
            attempt.requeued = True
            if attempt is attempt.task.attempts[-1]:
                self._add_attempt(attempt.task, at, at, attempt.retries, attempt.queue)

    def _apply_hook(self, event: protocol.HookCalled, at: float) -> None:
        task, name = self._get_task(event["id"]), event["name"]
        task.hooks.append(Hook(at, name, event.get("state")))
        for attempt in task.attempts:
            if name == "task_postrun" and attempt.ended_at is not None:
                attempt.postrun_received = True
            elif name in ("task_revoked", "task_unknown") and attempt.closed_at is None:
                attempt.closed_at = at

    def _apply_ended(self, event: protocol.BodyEnded, at: float) -> None:
        attempt = self.attempts_by_number[event["attempt"]]
        attempt.ended_at, attempt.exception = at, event.get("exception")
        if attempt.exception:
            attempt.exception_text, attempt.exception_mro = event["message"], event["lineage"]
            attempt.traceback = self._build_stack(event["stack"])
            if event["interrupt"] is not None:
                attempt.escaped = attempt.interrupts[event["interrupt"]]

    def _apply_raised(self, event: protocol.InterruptRaised, at: float) -> None:
        attempt, role = self.attempts_by_number[event["attempt"]], event["role"]
        if role == "terminate" and attempt.limit_at is not None:
            role = "hard"  # Prefork sends the same SIGTERM for a limit and for a revoke.
        stack = self._build_stack(event["stack"])
        attempt.interrupts.append(Interrupt(at, role, event["exception"], stack))

    def _apply_line(self, event: protocol.LineExecuted, at: float) -> None:
        attempt, stack = (
            self.attempts_by_number[event["attempt"]],
            self._build_stack(event["stack"]),
        )
        handling = attempt.handled_exceptions[event["handling"]] if "handling" in event else None
        is_unwinding = event.get("unwinding", False)
        attempt.lines.append(Line(at, stack, handling, is_unwinding, event.get("omits")))

    def _apply_exception(self, event: protocol.ExceptionHandled) -> None:
        attempt, index = self.attempts_by_number[event["attempt"]], event["interrupt"]
        interrupt = None if index is None else attempt.interrupts[index]
        exception = HandledException(event["lineage"], self._build_stack(event["stack"]), interrupt)
        attempt.handled_exceptions.append(exception)

    def _apply_caught(self, event: protocol.InterruptCaught, at: float) -> None:
        interrupt = self.attempts_by_number[event["attempt"]].interrupts[event["interrupt"]]
        catch = Catch(at, self._build_frame(event["handler"]), event["named"], event["may_reraise"])
        if event["kind"] == "dropped":
            interrupt.dropped = catch
        else:
            interrupt.handlers.append(catch)
