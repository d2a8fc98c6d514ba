"""Decide whether the machine was too overloaded for a run to prove anything."""

from lab.analysis.detectors import event_loop
from lab.analysis.findings import TOLERANCE_SECONDS, Finding
from lab.model import Attempt, Run

# The closest two times that a lesson distinguishes are this far apart.
MAX_STALL_SECONDS = 0.25
# Prefork's parent is always slightly late. A longer delay would show in a lesson's table.
MAX_PARENT_DELAY_SECONDS = 0.4


def describe_overload(run: Run, findings: list[Finding]) -> str | None:
    """Return the evidence that the machine was overloaded, or None if there is none."""
    busy_until = max((attempt.closed_at or run.ended_at for attempt in run.attempts), default=0)
    for started_at, ended_at in run.stalls:
        if min(ended_at, busy_until) - max(started_at, 0) > MAX_STALL_SECONDS:
            return f"it stalled for {ended_at - started_at:.1f} s"
    if run.backend_latency_ms and any(map(_is_backend_wait_skipped, run.attempts)):
        return "the worker got a core only after the backend had replied, so it never waited"
    for delay in filter(None, map(_compute_parent_delay, run.attempts)):
        return f"a task ran {delay:.1f} s past its limit while prefork's parent waited for a core"
    if not any(finding.kind == "loop-blocked" for finding in findings):
        for period in event_loop.find_blocking_periods(run):
            return f"a task blocked the loop for {period.seconds:.2f} s, partly waiting for a core"
    return None


def _is_backend_wait_skipped(attempt: Attempt) -> bool:
    """Return whether an overdue timer did not fire during a write that had backend latency."""
    deadline, ended_at = attempt.get_deadline("hard"), attempt.ended_at
    if deadline is None or ended_at is None or not attempt.worker:
        return False
    unfired = attempt.worker.label == "gevent" and not attempt.limit_interrupts
    overdue = attempt.finished and ended_at - deadline > TOLERANCE_SECONDS / 2
    return unfired and overdue and attempt.task.state == "SUCCESS" and len(attempt.task.starts) == 1


def _compute_parent_delay(attempt: Attempt) -> float | None:
    """Return how late prefork's hard limit was, if the parent's wait for a CPU made it late."""
    deadline, worker = attempt.get_deadline("hard"), attempt.worker
    # Not `limit_at`: after that the parent stores the failure and runs hooks, and only then kills.
    ran_until = attempt.hard_raised_at or attempt.stopped_at
    if deadline is None or ran_until is None or not worker or worker.pool != "prefork":
        return None
    delay = ran_until - deadline
    cpu_wait = event_loop.compute_overlap(worker.cpu_waits, deadline, ran_until)
    return delay if delay > MAX_PARENT_DELAY_SECONDS and cpu_wait > delay / 2 else None
