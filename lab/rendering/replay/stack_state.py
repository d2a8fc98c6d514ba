"""One attempt's call stack at the current point of its replay, and the moments so far."""

import re

from lab.model import Attempt, Frame, Stack
from lab.rendering.replay import prose
from lab.rendering.replay.exception_path import ExceptionPath
from lab.rendering.replay.moment import Moment
from lab.rendering.replay.schema import ClauseMark, ExceptionView, FrameView, Prose, Tone
from lab.rendering.replay.source import Clause, SourceListing

MAX_FRAME_COUNT = 10
_PLAIN_LINE_PATTERN = re.compile(r"(`[^`]*`|The handler) runs `[^`]*`\.")


def is_application_frame(frame: Frame, attempt: Attempt) -> bool:
    """The file of an installed task counts as the user's own. Generated code does not."""
    if frame.file.startswith("<") and not frame.source:
        return False
    task_frame = attempt.task.frame
    return not frame.library or (task_frame is not None and task_frame.file == frame.file)


def count_common_calls(first: Stack, second: Stack) -> int:
    """Return the number of frames that are the same calls in both stacks."""
    count = 0
    for frame, other in zip(first, second, strict=False):
        if (frame.file, frame.function) != (other.file, other.function):
            break
        count += 1
        if frame.line != other.line:  # Any deeper frames belong to different calls.
            break
    return count


class StackState:
    """`path` is the exception that is propagating or being handled. `marks` are by source row."""

    def __init__(self, attempt: Attempt, task_name: str, source: SourceListing) -> None:
        self.attempt, self.task_name, self.source = attempt, task_name, source
        self.moments: list[Moment] = []
        self.at = attempt.started_at or 0
        self.stack: Stack = (attempt.task.frame,) if attempt.task.frame else ()
        self.path: ExceptionPath | None = None
        self.marks: dict[int, ClauseMark] = {}
        # The stacks of the lines that have run since the last exception was raised.
        self.hit_stacks: set[Stack] = set()

    def collapse_stack(self, stack: Stack) -> Stack:
        """Keep the first of consecutive library frames, and none before the user's first."""
        flags = [is_application_frame(frame, self.attempt) for frame in stack]
        start = flags.index(True) if True in flags else 0
        return tuple(
            self.source.find_statement(frame)
            for index, frame in enumerate(stack)
            if index == start or (index > start and (flags[index] or flags[index - 1]))
        )

    def get_application_frames(self, stack: Stack) -> Stack:
        return tuple(frame for frame in stack if is_application_frame(frame, self.attempt))

    def is_repeat(self) -> bool:
        """Record a hit of the current stack, and return whether it has been hit before."""
        is_repeat = self.stack in self.hit_stacks
        self.hit_stacks.add(self.stack)
        return is_repeat

    def mark_clause(
        self, frame: Frame, clause: Clause, label: str, tone: Tone, reason: Prose = ""
    ) -> None:
        row = self.source.get_row(frame.file, clause.line)
        if row is not None:
            self.marks[row] = {"row": row, "label": label, "tone": tone, "reason": reason}

    def end_running_clauses(self) -> None:
        self.marks = {
            row: {**mark, "label": "ran", "tone": "muted"} if mark["label"] == "running" else mark
            for row, mark in self.marks.items()
        }

    def hide_last_line(self) -> None:
        """Drop a step that only names a line, because the next step says what the line does."""
        last = self.moments[-1]
        if last.kind == "line" and _PLAIN_LINE_PATTERN.fullmatch(last.caption):
            self.moments[-1] = last._replace(caption="")

    def add_moment(self, kind: str, caption: Prose, tone: Tone = "ink") -> None:
        path = self.path
        frames = [self._build_frame_view(frame, exited=False) for frame in self.stack]
        if path is not None and len(self.stack) == path.depth + 1:
            exited_frames = path.traceback[path.depth + 1 :]
            frames += [self._build_frame_view(frame, exited=True) for frame in exited_frames]
        exception = path.build_view() if path else None
        frames = _omit_frames(frames[: max(len(self.stack), MAX_FRAME_COUNT)], exception)
        marks = list(self.marks.values())
        self.moments.append(
            Moment(
                self.at,
                kind,
                caption,
                self.attempt,
                tone,
                {"frames": frames, "exception": exception, "marks": marks},
            )
        )

    def _build_frame_view(self, frame: Frame, *, exited: bool) -> FrameView:
        is_library = not is_application_frame(frame, self.attempt)
        return {
            "name": f"{frame.function}()",
            "location": prose.format_package(frame) if is_library else f"line {frame.line}",
            "row": None if is_library else self.source.get_row(frame.file, frame.line),
            "library": is_library,
            "exited": exited,
        }


def _omit_frames(frames: list[FrameView], exception: ExceptionView | None) -> list[FrameView]:
    """Keep the outermost frame and the innermost ones, and adjust `exception`'s depth to them."""
    excess_count = len(frames) - MAX_FRAME_COUNT
    if excess_count <= 0:
        return frames
    if exception and exception["depth"] > 0:
        exception["depth"] = max(1, exception["depth"] - excess_count)
    gap: FrameView = {**frames[1], "name": "more frames", "location": "", "row": None}
    return [frames[0], {**gap, "library": True}, *frames[excess_count + 2 :]]
