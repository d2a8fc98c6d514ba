"""Convert frames and tracebacks to `FrameRow`s."""

import os
import signal
import sysconfig
from types import FrameType, TracebackType

from .. import task_helpers
from ..protocol import FrameRow

PROBE_DIRECTORY = os.path.dirname(__file__) + os.sep
# The probe's function that calls a task's body. All frames outside it are Celery's.
BODY_WRAPPER_NAME = "run_recorded_body"
# The lab sends this to a worker that it is about to cut off, to have its stack dumped.
DUMP_SIGNAL = signal.SIGPROF
_MAX_FRAME_COUNT = 60

# The path prefixes whose frames are omitted from every stack.
hidden_paths: tuple[str, ...] = (PROBE_DIRECTORY,)
# The path prefixes of library code outside site-packages.
library_paths: tuple[str, ...] = (
    task_helpers.__file__,
    sysconfig.get_path("stdlib") + os.sep,
    "<frozen",
    "src/gevent",
)


def is_library(file: str) -> bool:
    """Return whether `file` is installed code, and not the user's own."""
    if file.startswith(hidden_paths) or file.startswith(library_paths):
        return True
    return "/site-packages/" in file or "/dist-packages/" in file


def describe_frame(frame: FrameType, line: int | None = None) -> FrameRow:
    code = frame.f_code
    line = line or frame.f_lineno or code.co_firstlineno
    return code.co_filename, line, code.co_name, is_library(code.co_filename)


def get_task_frames(frame: FrameType | None) -> list[FrameType]:
    """Return the frames from `frame` out to the task's function, without hidden ones."""
    frames = []
    while frame is not None:
        code = frame.f_code
        if not code.co_filename.startswith(hidden_paths):
            frames.append(frame)
        elif code.co_name == BODY_WRAPPER_NAME:
            break
        frame = frame.f_back
    return frames


def describe_stack(frame: FrameType | None) -> list[FrameRow]:
    """Describe a running task's stack, outermost frame first."""
    return _truncate_stack(list(map(describe_frame, reversed(get_task_frames(frame)))))


def describe_traceback(traceback: TracebackType | None) -> list[FrameRow]:
    """Describe the frames that an exception has propagated through, outermost first."""
    rows = []
    while traceback is not None:
        if not traceback.tb_frame.f_code.co_filename.startswith(hidden_paths):
            rows.append(describe_frame(traceback.tb_frame, traceback.tb_lineno))
        traceback = traceback.tb_next
    return _truncate_stack(rows)


def describe_lineage(exception: BaseException) -> list[str]:
    """Return the MRO of `exception`, as qualified names."""
    return [f"{base.__module__}.{base.__name__}" for base in type(exception).__mro__]


def _truncate_stack(rows: list[FrameRow]) -> list[FrameRow]:
    half = _MAX_FRAME_COUNT // 2
    return rows if len(rows) <= _MAX_FRAME_COUNT else rows[:half] + rows[-half:]
