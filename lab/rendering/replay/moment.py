"""One thing that happened, before it becomes a step."""

from typing import NamedTuple

from lab.model import Attempt
from lab.rendering.replay.schema import Prose, StackView, Tone

EMPTY_STACK: StackView = {"frames": [], "exception": None, "marks": []}


class Moment(NamedTuple):
    """`stack` is set if this changes the attempt's call stack. Without a caption, it is no step."""

    at: float
    kind: str
    caption: Prose
    attempt: Attempt | None
    tone: Tone = "ink"
    stack: StackView | None = None
