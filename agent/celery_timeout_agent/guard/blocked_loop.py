"""Log the task and the line that block the event loop."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from time import monotonic
from types import FrameType
from typing import Any

import gevent

from . import registry
from .deadlines import HEARTBEAT_SECONDS
from .frames import CodeScope, walk_stack
from .timeout_log import logger
from .timeouts import Location, get_location

THRESHOLD_SECONDS = 1.0
RATE_LIMIT_SECONDS = 60.0
# Logging has to wait for the loop. A block this long is also written to stderr at once.
STDERR_SECONDS = 10.0


@dataclass
class _Block:
    task_name: str | None
    task_id: str | None
    location: Location
    stack: list[Location]
    seconds: float = 0.0

    def format_message(self) -> str:
        subject = f"Task {self.task_name}[{self.task_id}]" if self.task_id else "A greenlet"
        return f"{subject} blocked the event loop for {self.seconds:.1f}s at {self.location}"


class BlockedLoopLog:
    def __init__(self, hub: Any, default_scope: CodeScope) -> None:
        self._hub, self._default_scope = hub, default_scope
        self._heartbeat_at = math.inf
        self._blocker_id: int | None = None
        self._blocked_since = 0.0
        self._block: _Block | None = None
        self._pending_blocks: list[_Block] = []
        # Both by task name.
        self._logged_at: dict[str | None, float] = {}
        self._suppressed_counts: dict[str | None, int] = {}

    @property
    def is_blocked(self) -> bool:
        """Whether the last sample found a greenlet running while a heartbeat was overdue."""
        return self._blocker_id is not None

    def take_sample(
        self, get_frame: Callable[[], FrameType | None], previous_sample_at: float, now: float
    ) -> None:
        """Charge the time since the previous sample to the running greenlet. In the watchdog."""
        if now - self._heartbeat_at <= HEARTBEAT_SECONDS or registry.is_running(self._hub):
            self._blocker_id = None
            return
        owners = {**registry.executions, **registry.child_owners}
        greenlet = next(filter(registry.is_running, owners), None)
        if id(greenlet) != self._blocker_id or self._blocked_since < self._heartbeat_at:
            self._blocker_id, self._block = id(greenlet), None
            self._blocked_since = max(previous_sample_at, self._heartbeat_at)
        seconds = now - self._blocked_since
        if self._block is None and seconds > THRESHOLD_SECONDS:
            execution, frame = owners.get(greenlet), get_frame()
            stack = execution.get_stack(frame) if execution else list(walk_stack(frame))
            if not stack:
                return
            scope = execution.scope if execution else self._default_scope
            self._block = _Block(
                execution.name if execution else None,
                execution.id if execution else None,
                get_location(next(filter(scope.is_application, stack), stack[0])),
                [get_location(frame) for frame in reversed(stack)],
            )
            self._pending_blocks.append(self._block)
        if self._block is not None:
            previous_seconds, self._block.seconds = self._block.seconds, seconds
            if previous_seconds < STDERR_SECONDS <= seconds:
                line = f"{logger.name}: {self._block.format_message()}, so far\n"
                os.write(2, line.encode(errors="backslashreplace"))

    def on_heartbeat(self) -> None:
        """Record that the event loop is running. Runs in the hub."""
        now = self._heartbeat_at = monotonic()
        while self._pending_blocks:
            block = self._pending_blocks.pop(0)
            name = block.task_name
            suppressed_count = self._suppressed_counts.pop(name, 0)
            if now - self._logged_at.get(name, -math.inf) < RATE_LIMIT_SECONDS:
                self._suppressed_counts[name] = suppressed_count + 1
            else:
                self._logged_at[name] = now
                gevent.spawn(_log_block, block, suppressed_count)


def _log_block(block: _Block, suppressed_count: int) -> None:
    logger.warning(
        "%s%s",
        block.format_message(),
        f" ({suppressed_count} more since its previous record)" if suppressed_count else "",
        extra={
            "guard_event": "loop-blocked",
            "task_name": block.task_name,
            "task_id": block.task_id,
            "task_stack": list(map(str, block.stack)),
            "blocked_seconds": round(block.seconds, 3),
            "suppressed_count": suppressed_count,
        },
    )
