"""The entities of a run: workers, tasks, attempts and what happened in them.

A name that ends in `_at` is an instant, in seconds since the run's first message was sent.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from celery_timeout_agent.protocol import ChildKind, InterruptRole, LimitRole, TaskMetadata

FINAL_STATES = frozenset({"SUCCESS", "FAILURE", "REVOKED"})
GREEN_POOLS = frozenset({"gevent", "eventlet"})


class Frame(NamedTuple):
    """A line of code. `library` is true of installed code, false of the user's own."""

    file: str
    line: int
    function: str
    library: bool = False
    source: str = ""

    @property
    def is_celery_wrapper(self) -> bool:
        """Whether this is one of the wrappers that Celery puts around a task."""
        return "/celery/app/" in f"/{self.file}"


Stack = tuple[Frame, ...]


def find_application_frame(stack: Stack) -> Frame | None:
    """Return the innermost of the user's frames; for an installed task, of the task's file."""
    frames = [frame for frame in stack if not frame.library]
    frames = frames or [frame for frame in stack if frame.file == stack[0].file]
    return frames[-1] if frames else None


class Write(NamedTuple):
    """A state that reached the result backend."""

    at: float
    state: str
    exception: str | None
    message: str

    @property
    def label(self) -> str:
        """The state, with the exception's name if it is a failure."""
        has_exception = self.state == "FAILURE" and self.exception
        return f"{self.state} ({self.exception})" if has_exception else self.state


class Effect(NamedTuple):
    """A call of `effect()` in a task, or of `mark()` by the client."""

    at: float
    label: str


class Hook(NamedTuple):
    """A signal, or a hook that the task defines. Only `task_postrun` has a state."""

    at: float
    name: str
    state: str | None


class TimeSlice(NamedTuple):
    """A period in which a task ran on the event loop. Timers run only between iterations."""

    started_at: float
    ended_at: float
    iteration: int


class Sample(NamedTuple):
    """A stack that represents the `seconds` before `at`."""

    at: float
    seconds: float
    stack: Stack


class Catch(NamedTuple):
    """A handler that caught an interrupt. `named` is true if it names exactly that class."""

    at: float
    frame: Frame
    named: bool
    may_reraise: bool


@dataclass(eq=False)
class Interrupt:
    """An exception raised in a body by a limit (`hard`, `soft`), `terminate` or `retry`."""

    at: float
    role: InterruptRole
    exception: str
    stack: Stack
    handlers: list[Catch] = field(default_factory=list)
    dropped: Catch | None = None


@dataclass(eq=False)
class HandledException:
    """An exception that reached a handler in the user's code. `stack` is where it was raised."""

    lineage: list[str]
    stack: Stack
    interrupt: Interrupt | None


class Line(NamedTuple):
    """The body was about to execute the last line of `stack`. See `protocol.LineExecuted`."""

    at: float
    stack: Stack
    handling: HandledException | None = None
    unwinding: bool = False
    omits: str | None = None


@dataclass(eq=False)
class Child:
    """A greenlet, thread or subprocess that a body started."""

    key: str
    kind: ChildKind
    started_at: float
    stack: Stack
    background: bool
    pid: int | None
    ended_at: float | None = None


@dataclass(eq=False)
class Process:
    """A worker's main process, or a child of the prefork pool."""

    pid: int
    started_at: float
    ended_at: float | None = None
    killed: bool = False


@dataclass(eq=False)
class WorkerRecord:
    """A worker, as it described itself when it was ready."""

    name: str
    pool: str = ""
    pid: int = 0
    concurrency: int = 0
    guarded: bool = False
    unpatched: bool = False
    enforces: list[LimitRole] = field(default_factory=list)
    queues: list[str] = field(default_factory=list)
    tasks: dict[str, TaskMetadata] = field(default_factory=dict)
    aliases: dict[str, str] = field(default_factory=dict)
    versions: dict[str, str | None] = field(default_factory=dict)
    children: list[Process] = field(default_factory=list)
    cpu_waits: list[tuple[float, float]] = field(default_factory=list)
    listening: bool = False
    replaced_start_method: str | None = None
    failure: str | None = None
    exit_code: int | None = None
    exited_at: float | None = None

    @property
    def label(self) -> str:
        return "unpatched " * self.unpatched + self.pool + " + guard" * self.guarded


@dataclass(eq=False)
class Attempt:
    """One delivery of a task's message, and the call of its body that followed."""

    task: Task = field(repr=False)
    sent_at: float
    due_at: float
    retries: int = 0
    queue: str = ""
    message_id: str | None = None
    worker: WorkerRecord | None = field(default=None, repr=False)
    process: Process | None = None
    received_at: float | None = None
    timer_at: float | None = None
    started_at: float | None = None
    ended_at: float | None = None
    limit_at: float | None = None
    soft_limit_at: float | None = None
    closed_at: float | None = None
    soft_limit: float | None = None
    hard_limit: float | None = None
    exception: str | None = None
    exception_text: str = ""
    exception_mro: list[str] = field(default_factory=list, repr=False)
    traceback: Stack = field(default=(), repr=False)
    escaped: Interrupt | None = field(default=None, repr=False)
    interrupts: list[Interrupt] = field(default_factory=list, repr=False)
    time_slices: list[TimeSlice] = field(default_factory=list, repr=False)
    samples: list[Sample] = field(default_factory=list, repr=False)
    overdue: list[Sample] = field(default_factory=list, repr=False)
    lines: list[Line] = field(default_factory=list, repr=False)
    waits: list[Sample] = field(default_factory=list, repr=False)
    handled_exceptions: list[HandledException] = field(default_factory=list, repr=False)
    children: list[Child] = field(default_factory=list, repr=False)
    effects: list[Effect] = field(default_factory=list)
    blocking_since: float | None = field(default=None, repr=False)
    cut_at: float | None = None
    requeued: bool = False
    postrun_received: bool = False

    @property
    def finished(self) -> bool:
        """Whether the body returned."""
        return self.ended_at is not None and self.exception is None

    @property
    def failed_by_guard(self) -> bool:
        """Whether the body ended late by itself, and the guard turned that into a timeout."""
        if self.exception == "SoftTimeLimitExceeded":
            # The traceback omits the guard's frames, and a hook or the task would have one.
            return not self.traceback and bool(self.worker and self.worker.guarded)
        return self.exception == "HardTimeLimit" and self.escaped is None

    @property
    def died(self) -> bool:
        """Whether its process ended while the body was running."""
        return self.ended_at is None and bool(self.process and self.process.ended_at is not None)

    @property
    def stopped_at(self) -> float | None:
        """When the body ended, its process died or the run was cut off."""
        if self.died and self.process:
            return self.process.ended_at
        return self.cut_at if self.ended_at is None else self.ended_at

    @property
    def duration(self) -> float | None:
        """Seconds for which the body ran."""
        if self.started_at is None or self.stopped_at is None:
            return None
        return self.stopped_at - self.started_at

    @property
    def waited(self) -> float | None:
        """Seconds from when the message was due until the body started."""
        return None if self.started_at is None else max(0.0, self.started_at - self.due_at)

    def get_limit(self, role: str) -> float | None:
        return self.soft_limit if role == "soft" else self.hard_limit

    def get_deadline(self, role: str) -> float | None:
        """When the `soft` or `hard` limit passes, enforced or not."""
        limit = self.get_limit(role)
        return None if not limit or self.timer_at is None else self.timer_at + limit

    def get_child_end(self, child: Child) -> float | None:
        """Return when `child` ended. A greenlet or thread also ends with its process."""
        if child.ended_at is None and child.kind != "subprocess" and self.process:
            return self.process.ended_at
        return child.ended_at

    @property
    def first_deadline(self) -> float | None:
        return min(
            filter(None, [self.get_deadline("soft"), self.get_deadline("hard")]), default=None
        )

    @property
    def limit_interrupts(self) -> list[Interrupt]:
        return [interrupt for interrupt in self.interrupts if interrupt.role in ("soft", "hard")]

    @property
    def hard_raised_at(self) -> float | None:
        """When the hard limit was first raised in the body."""
        return next((item.at for item in self.interrupts if item.role == "hard"), None)

    @property
    def reached_limit(self) -> bool:
        deadline = self.first_deadline
        overran = deadline is not None and (self.stopped_at or 0) > deadline
        return overran or self.limit_at is not None or bool(self.limit_interrupts)

    @property
    def stack_at_limit(self) -> Stack:
        """Where the body was when its first limit passed, outermost frame first."""
        stacks = [(interrupt.at, interrupt.stack) for interrupt in self.limit_interrupts]
        stacks += [(sample.at, sample.stack) for sample in self.overdue]
        deadline = self.first_deadline
        if deadline is not None:
            stacks += [
                (sample.at, sample.stack) for sample in self.samples if sample.at >= deadline
            ]
        return min((pair for pair in stacks if pair[1]), default=(0, ()))[1]


@dataclass(eq=False)
class Task:
    """One task id: what it did, over all its attempts, and the states that Celery stored."""

    id: str
    name: str
    arguments: str = "()"
    frame: Frame | None = field(default=None, repr=False)
    attempts: list[Attempt] = field(default_factory=list, repr=False)
    writes: list[Write] = field(default_factory=list)
    hooks: list[Hook] = field(default_factory=list, repr=False)
    result: Any = None

    @property
    def short_name(self) -> str:
        return self.name.removesuffix(".earlier").rpartition(".")[2]

    @property
    def starts(self) -> list[Attempt]:
        """The attempts whose body started."""
        return [attempt for attempt in self.attempts if attempt.started_at is not None]

    @property
    def states(self) -> list[str]:
        """Every stored state, in order."""
        return [write.state for write in self.writes]

    @property
    def state(self) -> str:
        """The last stored state, or PENDING if nothing was stored."""
        return self.writes[-1].state if self.writes else "PENDING"

    @property
    def exception(self) -> str | None:
        """The class name of the exception in the last stored state."""
        return self.writes[-1].exception if self.writes else None

    @property
    def result_after(self) -> float | None:
        """Seconds from the body's first start to the first final state."""
        final = next((write for write in self.writes if write.state in FINAL_STATES), None)
        started_at = self.starts[0].started_at if self.starts else None
        return None if final is None or started_at is None else final.at - started_at

    @property
    def body_ran(self) -> float | None:
        """Seconds for which the body ran, on its first attempt."""
        return self.starts[0].duration if self.starts else None

    @property
    def waited(self) -> float | None:
        """Seconds for which the first attempt waited to start."""
        return self.starts[0].waited if self.starts else None

    @property
    def finished(self) -> bool:
        """Whether the body returned, on any attempt."""
        return any(attempt.finished for attempt in self.attempts)

    @property
    def effects(self) -> list[str]:
        """The labels of its side effects, over all attempts."""
        return [effect.label for attempt in self.attempts for effect in attempt.effects]
