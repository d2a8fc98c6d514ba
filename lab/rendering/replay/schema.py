"""The data that the player draws. player.js declares the same types.

In a `Prose` string, text between backticks is code. Times are seconds into the run.
"""

from typing import Literal, NotRequired, TypedDict

type Prose = str
# The name of a color of the timeline.
type Tone = Literal["ink", "muted", "work", "late", "good", "effect"]
# A run of source text with its syntax class, which is empty for plain text.
type Token = tuple[str, str]


class SourceRow(TypedDict):
    number: int
    tokens: list[Token]


class SourceFile(TypedDict):
    name: str
    rows: list[SourceRow]


class FrameView(TypedDict):
    """A function of the user's, or a run of library calls named after the outermost."""

    name: str
    location: str
    row: int | None  # The index of its line among the rows of all files.
    library: bool
    exited: bool  # The exception has left this frame.


class ClauseMark(TypedDict):
    row: int
    label: str
    tone: Tone
    reason: Prose


class ExceptionView(TypedDict):
    name: str
    depth: int  # The index of the frame that it has reached. -1 is Celery.
    status: str
    hierarchy: list[str]  # Its class and that class's bases.
    matched: str | None  # The class in `hierarchy` that an `except` clause has matched.


class StackView(TypedDict):
    frames: list[FrameView]
    exception: ExceptionView | None
    marks: list[ClauseMark]


class Activity(TypedDict):
    name: str
    text: Prose
    tone: Tone


class Timer(TypedDict):
    """While `text` is empty, the player shows the time until or since `due`."""

    name: str
    start: float
    due: float
    text: str
    tone: Tone


class PoolView(TypedDict):
    title: str
    scheduler: Activity  # The event loop, or prefork's parent.
    timers: list[Timer]
    signals: list[str]
    activities: list[Activity]


class BackendView(TypedDict):
    states: list[Activity]
    effects: list[str]


class Step(TypedDict):
    """`stacks`, `pools` and `backend` are indexes into the run's lists of those names."""

    at: float
    kind: str
    caption: Prose
    tone: Tone
    task: int | None  # The index of the task that this step is about.
    line: NotRequired[int]  # The number of that task's current line.
    stacks: list[int]  # One for each task.
    pools: list[int]
    backend: int


class TimelineView(TypedDict):
    """The axis runs from 0 at `left` to the run's `seconds` at `right`, in the SVG's units."""

    svg: str
    width: float
    left: float
    right: float
    height: float
    bands: list[tuple[float, float]]  # The top and bottom of each lane, without its title.


class RunReplay(TypedDict):
    label: str
    note: str
    seconds: float
    tasks: list[str]
    files: list[SourceFile]
    stacks: list[StackView]
    pools: list[PoolView]
    backends: list[BackendView]
    steps: list[Step]
    limit_step: int
    timelines: list[TimelineView]  # Widest first.


class ReplayData(TypedDict):
    title: str
    palette: dict[str, tuple[str, str]]  # The light and the dark value of each color.
    runs: list[RunReplay]
