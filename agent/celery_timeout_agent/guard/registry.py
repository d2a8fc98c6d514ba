"""Which execution each greenlet belongs to. Only the main thread changes that."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import greenlet

if TYPE_CHECKING:
    from .execution import Execution

# By the task's own greenlet.
executions: dict[Any, Execution] = {}
# By each greenlet that does work which a task's application code started.
child_owners: dict[Any, Execution] = {}
# The executions whose timer starts at the next heartbeat. A short task ends before that.
awaiting_timer: set[Execution] = set()
# No execution has a deadline before this time. It lets the watchdog skip most scans.
earliest_deadline = math.inf
# Called for an execution that starts near its deadline. The bootstep replaces it.
wake_watchdog: Callable[[], None] = lambda: None  # noqa: E731


def add_execution(execution: Execution) -> None:
    executions[execution.greenlet] = execution
    _lower_earliest_deadline(execution.deadlines.first_at)


def start_timers() -> None:
    while awaiting_timer:
        awaiting_timer.pop().start_timer()


def find_near_deadline(horizon: float) -> list[tuple[Any, Execution]]:
    """Return the greenlets whose execution has a deadline before `horizon`, with the execution."""
    global earliest_deadline
    if earliest_deadline > horizon:
        return []
    earliest_deadline = math.inf  # This comes first, since the main thread may add an execution.
    owners = {**executions, **child_owners}
    deadlines = [execution.deadlines.first_at for execution in owners.values()]
    _lower_earliest_deadline(min(deadlines, default=math.inf))
    return [item for item, at in zip(owners.items(), deadlines, strict=True) if at <= horizon]


def _lower_earliest_deadline(deadline: float) -> None:
    global earliest_deadline
    if deadline < earliest_deadline:  # Unlike a call of `min`, this cannot lose the GIL midway.
        earliest_deadline = deadline


def get_owner(target: Any) -> Execution | None:
    return executions.get(target) or child_owners.get(target)


def is_running(target: Any) -> bool:
    # gevent's own `__bool__` is also true for a greenlet that is only scheduled to start.
    return greenlet.greenlet.__bool__(target) and target.gr_frame is None


def add_child(child: Any, execution: Execution, stage: int) -> None:
    child_owners[child] = execution
    execution.children[child] = stage
    _lower_earliest_deadline(execution.deadlines.first_at)


def remove_child(child: Any) -> None:
    execution = child_owners.pop(child, None)
    if execution is not None:
        del execution.children[child]


def clear_executions() -> None:
    """Forget every execution. A forked process must not enforce its parent's limits."""
    executions.clear()
    child_owners.clear()
    awaiting_timer.clear()
