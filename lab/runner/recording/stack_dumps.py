"""Record faulthandler's stack dumps, for bodies that the probe's sampler could not reach."""

import os
import re
import time
from contextlib import suppress
from pathlib import Path

from celery_timeout_agent.probe import stacks
from celery_timeout_agent.probe.event_log import EventLog
from celery_timeout_agent.protocol import FrameRow
from lab.model import GREEN_POOLS, Attempt, Run, RunBuilder
from lab.runner.processes.launch_request import LIBRARY_PATHS, RunResources

_FRAME_PATTERN = re.compile(r'^  File "(.*)", line (\d+) in (.*)$', re.MULTILINE)
_DUMP_WAIT_SECONDS = 0.1


def record_stuck_stacks(builder: RunBuilder, resources: RunResources) -> None:
    """Emit a stack for each body that was killed in a C call, or is about to be cut off."""
    unfinished = [
        (number, attempt, attempt.process.pid)
        for number, attempt in builder.attempts_by_number.items()
        if attempt.process and not attempt.ended_at
    ]
    running_pids = {pid for _, attempt, pid in unfinished if not attempt.died}
    for pid in running_pids:
        with suppress(ProcessLookupError):
            os.kill(pid, stacks.DUMP_SIGNAL)
    if running_pids:
        time.sleep(_DUMP_WAIT_SECONDS)
    for number, attempt, pid in unfinished:
        dump_path = resources.directory / f"{pid}.stack"
        if attempt.died and not attempt.interrupts and attempt.limit_at is not None:
            stack = _read_dump(dump_path)
            resources.event_log.emit(
                {"kind": "overdue", "attempt": number, "stack": stack, "t": attempt.limit_at}
            )
        elif not attempt.died and attempt.worker and attempt.worker.pool in GREEN_POOLS:
            stack = _read_dump(dump_path)
            _record_blocking_stack(number, attempt, stack, builder.run, resources.event_log)


def _record_blocking_stack(
    number: int, attempt: Attempt, stack: list[FrameRow], run: Run, event_log: EventLog
) -> None:
    """Attribute `stack` to `attempt` if it is the attempt of that task which ran last."""
    frame = attempt.task.frame
    if not frame or not any((row[0], row[2]) == (frame.file, frame.function) for row in stack):
        return
    peers = [peer for peer in run.attempts if peer.worker is attempt.worker]
    same_task_attempts = [
        peer for peer in peers if peer.task.name == attempt.task.name and not peer.ended_at
    ]
    if attempt is max(same_task_attempts, key=_get_last_activity):
        since = max(map(_get_last_activity, peers))
        seconds = event_log.get_time() - max([since, *(sample.at for sample in attempt.samples)])
        event_log.emit(
            {
                "kind": "holding",
                "attempt": number,
                "since": since,
                "seconds": seconds,
                "stack": stack,
            }
        )


def _get_last_activity(attempt: Attempt) -> float:
    slice_ended_at = attempt.time_slices[-1].ended_at if attempt.time_slices else 0
    return max(attempt.started_at or 0, attempt.blocking_since or 0, slice_ended_at)


def _read_dump(path: Path) -> list[FrameRow]:
    """Return the task's frames in the last dump, or none if that dump is not within a body."""
    rows: list[FrameRow] = []
    with suppress(FileNotFoundError):
        dump = path.read_bytes().rpartition(b"Stack (")[2].decode("unicode_escape", "replace")
        for file, line, function in _FRAME_PATTERN.findall(dump):
            if not file.startswith(stacks.PROBE_DIRECTORY):
                is_library = stacks.is_library(file) or file in LIBRARY_PATHS
                rows.append((file, int(line), function, is_library))
            elif function == stacks.BODY_WRAPPER_NAME:
                return rows[::-1]
    return []
