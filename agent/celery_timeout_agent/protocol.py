"""The data that the lab and a worker exchange: one launch request, then events.

Saved runs store these events, so a change to an event needs a new saved format and a migration.
All times are in seconds on the event log's clock.
"""

from typing import Any, Literal, NotRequired, TypedDict

# File, line number, function, and whether the file is library code.
FrameRow = tuple[str, int, str, bool]
# Attempt number, start time, end time, and iteration of the event loop.
TimeSliceRow = tuple[int, float, float, int]
LimitRole = Literal["soft", "hard"]
InterruptRole = Literal["soft", "hard", "terminate", "retry"]
ChildKind = Literal["greenlet", "thread", "subprocess"]


# The launch request


class Cell(TypedDict):
    """A `%%tasks` cell."""

    file: str
    source: str
    imports: dict[str, str]  # The file of the cell that defines each name which this cell uses.
    superseded: list[str]  # The names that a later cell has redefined.


class CellProgram(TypedDict):
    kind: Literal["cells"]
    cells: list[Cell]


class ModuleProgram(TypedDict):
    """A file to import by path, or a module to import by name."""

    kind: Literal["file", "module"]
    location: str
    task: str | None
    app: str | None  # As for `celery -A`.


Program = CellProgram | ModuleProgram


class Endpoint(TypedDict):
    """How Celery reaches one run's namespace on a broker or result backend."""

    url: str
    # What the app's settings return: a TCP address, with a password, on which any Redis client
    # sees only this namespace.
    public_url: str
    transport_options: dict[str, Any]


class LaunchRequest(TypedDict):
    worker_name: str
    pool: str
    worker_pool_setting: str
    guard: bool
    arguments: list[str]  # The arguments of `celery`, from `worker` on.
    program: Program
    broker: Endpoint
    backend: Endpoint
    celery_config: dict[str, Any]
    time_limit: float | None  # The hard limit that will be sent with the task.
    routed_queues: list[str]  # A task that is named like one of these is routed to it.
    first_attempt_number: int
    event_log_path: str
    epoch: float  # The value of `time.monotonic()` at which the event log's clock is 0.
    run_directory: str
    log_path: str
    cwd: str
    environment: dict[str, str]
    lab_directory: str | None  # If set, `import lab` works even where the lab is not installed.
    library_paths: list[str]  # More files whose frames count as library code.


# Events of workers and processes


class _Event(TypedDict):
    t: NotRequired[float]  # `EventLog.emit` sets it to the current time by default.


class TaskMetadata(TypedDict):
    frame: FrameRow | None
    options: dict[str, bool | int | float]
    queue: str


class WorkerLaunched(_Event):
    kind: Literal["worker-launched"]
    worker: str
    pool: str
    unpatched: NotRequired[bool]


class WorkerReady(_Event):
    kind: Literal["worker-ready"]
    worker: str
    pid: int
    pool: str
    guarded: bool
    enforces: list[LimitRole]
    concurrency: int
    queues: list[str]
    tasks: dict[str, TaskMetadata]
    aliases: dict[str, str]
    versions: dict[str, str | None]


class WorkerListening(_Event):
    """The worker has subscribed to remote control."""

    kind: Literal["listening"]
    worker: str


class StartMethodReplaced(_Event):
    """The prefork pool would have started its children with `method`. The probe forks them."""

    kind: Literal["start-method-replaced"]
    worker: str
    method: str


class WorkerFailed(_Event):
    kind: Literal["worker-failed"]
    worker: str
    message: str


class WorkerExited(_Event):
    kind: Literal["worker-exited"]
    worker: str
    code: int


class ProcessStarted(_Event):
    kind: Literal["process-started"]
    worker: str
    pid: int


class ProcessEnded(_Event):
    kind: Literal["process-ended"]
    pid: int
    killed: bool


class Stall(_Event):
    """The worker monitor's sleep ended `seconds` late."""

    kind: Literal["stall"]
    seconds: float


class CpuWait(_Event):
    """The worker's main process was runnable, but not running, for `seconds`."""

    kind: Literal["cpu-wait"]
    worker: str
    seconds: float


class Mark(_Event):
    kind: Literal["mark"]
    label: str


class RunEnded(_Event):
    kind: Literal["end"]


# Events of messages and results


class TaskSent(_Event):
    kind: Literal["sent"]
    id: str
    name: str
    queue: str | None
    retries: int
    arguments: str
    due: float


class TaskReceived(_Event):
    kind: Literal["received"]
    attempt: int
    id: str
    name: str
    worker: str
    retries: int
    message: str | None  # The delivery tag.
    due: NotRequired[float]
    steps: NotRequired[dict[str, str]]  # The names of later chain and chord steps, by task id.


class TaskRequeued(_Event):
    kind: Literal["requeued"]
    attempt: int


class LimitReported(_Event):
    """The pool has called Celery's timeout callback."""

    kind: Literal["limit"]
    attempt: int
    soft: bool
    seconds: float | None


class AttemptClosed(_Event):
    """The pool has given Celery the attempt's outcome."""

    kind: Literal["closed"]
    attempt: int


class HookCalled(_Event):
    kind: Literal["hook"]
    id: str
    name: str
    state: NotRequired[str | None]


class WriteStarted(_Event):
    kind: Literal["writing"]
    id: str
    write: str
    state: str
    exception: NotRequired[str]
    message: NotRequired[str]


class WriteConfirmed(_Event):
    kind: Literal["written"]
    write: str


class TaskResult(_Event):
    kind: Literal["result"]
    id: str
    value: Any


# Events within a task's body


class BodyStarted(_Event):
    kind: Literal["started"]
    attempt: int
    pid: int
    timer: float  # When the limits began to count.
    soft: float | None
    hard: float | None


class BodyEnded(_Event):
    """The optional keys are all present if the body raised, and all absent if it returned."""

    kind: Literal["ended"]
    attempt: int
    exception: NotRequired[str]
    lineage: NotRequired[list[str]]  # The exception's MRO, as qualified names.
    message: NotRequired[str]
    stack: NotRequired[list[FrameRow]]
    interrupt: NotRequired[int | None]  # The index of the interrupt that propagated.


class InterruptRaised(_Event):
    kind: Literal["raised"]
    attempt: int
    role: InterruptRole
    exception: str
    stack: list[FrameRow]


class InterruptCaught(_Event):
    """A handler is running (`handling`), or has ended without re-raising (`dropped`)."""

    kind: Literal["handling", "dropped"]
    attempt: int
    interrupt: int
    handler: FrameRow
    named: bool
    may_reraise: bool


class UnresolvedCatch(_Event):
    """An `InterruptCaught` as the probe reports it. The lab finds the handler in the source."""

    kind: Literal["unresolved-catch"]
    attempt: int
    interrupt: int
    dropped: bool
    origin: FrameRow  # Where the exception entered the frame that caught it.
    handler_line: int | None  # The last line that was traced while it was being handled.
    class_aliases: list[str]  # The names that refer to the exception's class in that frame.
    base_names: list[str]


class EffectMarked(_Event):
    kind: Literal["effect"]
    attempt: int | None
    label: str


class TimeSlices(_Event):
    kind: Literal["turns"]
    turns: list[TimeSliceRow]


class BlockingSample(_Event):
    """The stack of a task that has not yielded `since` a time. It covers the last `seconds`."""

    kind: Literal["holding"]
    attempt: int
    since: float
    seconds: float
    stack: list[FrameRow]


class DeadlineSample(_Event):
    kind: Literal["overdue"]
    attempt: int
    stack: list[FrameRow]


class ChildStarted(_Event):
    kind: Literal["spawned"]
    attempt: int
    child: str
    what: ChildKind
    stack: list[FrameRow]
    background: bool
    pid: int | None


class ChildEnded(_Event):
    kind: Literal["child-ended"]
    child: str


# Events that only the replay uses


class LineExecuted(_Event):
    """The body is about to execute the last line of `stack`."""

    kind: Literal["line"]
    attempt: int
    stack: list[FrameRow]
    handling: NotRequired[int]  # The index of an `ExceptionHandled` of this attempt.
    unwinding: NotRequired[bool]  # An exception is on its way into or out of a handler.
    # What is not recorded from here on: further hits of this line, or all lines.
    omits: NotRequired[Literal["repeats", "lines"]]


class ExceptionHandled(_Event):
    """The next line is the first that handles this exception. `stack` is where it was raised."""

    kind: Literal["exception"]
    attempt: int
    lineage: list[str]
    stack: list[FrameRow]
    interrupt: int | None


class WaitStarted(_Event):
    """The body has yielded to the event loop."""

    kind: Literal["waiting"]
    attempt: int
    stack: list[FrameRow]


# An event of a finished run.
Event = (
    WorkerLaunched
    | WorkerReady
    | WorkerListening
    | StartMethodReplaced
    | WorkerFailed
    | WorkerExited
    | ProcessStarted
    | ProcessEnded
    | Stall
    | CpuWait
    | Mark
    | RunEnded
    | TaskSent
    | TaskReceived
    | TaskRequeued
    | LimitReported
    | AttemptClosed
    | HookCalled
    | WriteStarted
    | WriteConfirmed
    | TaskResult
    | BodyStarted
    | BodyEnded
    | InterruptRaised
    | InterruptCaught
    | EffectMarked
    | TimeSlices
    | BlockingSample
    | DeadlineSample
    | ChildStarted
    | ChildEnded
    | LineExecuted
    | ExceptionHandled
    | WaitStarted
)
# A line of the event log.
LogEvent = Event | UnresolvedCatch
