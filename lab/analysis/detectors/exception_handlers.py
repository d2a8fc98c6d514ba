"""Detect handlers that swallow or delay a timeout, and timeouts that Celery misattributes."""

from collections import Counter
from collections.abc import Iterator

from lab.analysis.findings import TOLERANCE_SECONDS, Finding
from lab.model import Attempt, Catch, Frame, Interrupt, Run, find_application_frame

_TIMEOUT_CLASSES = {"gevent.timeout.Timeout", "eventlet.timeout.Timeout"}


def detect_swallowed_exceptions(run: Run) -> Iterator[Finding]:
    for attempt in run.attempts:
        for interrupt in attempt.interrupts:
            catch = find_swallowing_handler(attempt, interrupt)
            if catch is None:
                continue
            if interrupt.role == "retry":
                kind = "retry-swallowed"
                message = (
                    f"{catch.frame.function}() caught Retry. The retry was already sent, "
                    "so the task went on and runs again as well."
                )
            else:
                kind = "timeout-swallowed"
                message = (
                    f"The {interrupt.role} limit raised {interrupt.exception}, and "
                    f"{catch.frame.function}() {_describe_handler_action(attempt, catch)}."
                )
            yield Finding(kind, message, catch.frame, attempt.task, catch.at)


def find_swallowing_handler(attempt: Attempt, interrupt: Interrupt) -> Catch | None:
    """Return the handler that wrongly dropped or replaced `interrupt`, if one did."""
    catch = interrupt.dropped
    if catch is None or interrupt is attempt.escaped or interrupt.role == "terminate":
        return None
    # A soft limit exists to be handled, and Celery's own handlers follow the task's configuration.
    if interrupt.role != "hard" and catch.frame.is_celery_wrapper:
        return None
    if interrupt.role == "soft" and catch.named:
        return None
    superseded = any(interrupt.at < later.at < catch.at for later in attempt.limit_interrupts)
    return None if superseded and catch.may_reraise else catch


def _describe_handler_action(attempt: Attempt, catch: Catch) -> str:
    seconds_after_catch = (attempt.stopped_at or catch.at) - catch.at
    ended_by_limit = attempt.escaped in attempt.limit_interrupts or attempt.failed_by_guard
    if attempt.exception and seconds_after_catch < TOLERANCE_SECONDS and not ended_by_limit:
        return f"replaced it with {attempt.exception}"
    overrun = (attempt.stopped_at or catch.at) - (attempt.first_deadline or catch.at)
    overrun_text = (
        f"; the task ran on for {overrun:.1f} s" if overrun >= TOLERANCE_SECONDS / 2 else ""
    )
    return f"caught it and did not re-raise{overrun_text}"


def detect_slow_cleanup(run: Run) -> Iterator[Finding]:
    for attempt in run.attempts:
        stopped_at = attempt.stopped_at
        for interrupt in attempt.interrupts:
            if (
                interrupt.role != "hard"
                or stopped_at is None
                or find_swallowing_handler(attempt, interrupt)
            ):
                continue
            frame, seconds = _find_slowest_handler(interrupt, stopped_at), stopped_at - interrupt.at
            if frame is None:
                continue
            if attempt.died:
                message = (
                    f"The child was killed inside this handler, {seconds:.2f} s after "
                    f"{interrupt.exception}. It may have been about to re-raise."
                )
            elif seconds > TOLERANCE_SECONDS:
                message = f"Cleanup ran for {seconds:.1f} s after {interrupt.exception} was raised."
            else:
                continue
            yield Finding("outlived-limit", message, frame, attempt.task, stopped_at)


def _find_slowest_handler(interrupt: Interrupt, stopped_at: float) -> Frame | None:
    microseconds: Counter[Frame] = Counter()
    end_times = [catch.at for catch in interrupt.handlers[1:]] + [stopped_at]
    for catch, ended_at in zip(interrupt.handlers, end_times, strict=False):
        microseconds[catch.frame] += round((ended_at - catch.at) * 1e6)
    return microseconds.most_common(1)[0][0] if microseconds else None


def is_foreign_timeout(attempt: Attempt) -> bool:
    """Return whether the task's own `Timeout` ended it, and Celery did not report that."""
    is_own_timeout = attempt.escaped is None and not _TIMEOUT_CLASSES.isdisjoint(
        attempt.exception_mro
    )
    is_own_timeout &= not attempt.failed_by_guard
    return is_own_timeout and (attempt.limit_at is not None or not attempt.task.writes)


def detect_foreign_timeouts(run: Run) -> Iterator[Finding]:
    for attempt in filter(is_foreign_timeout, run.attempts):
        outcome = (
            "Celery lost the task and stored nothing"
            if attempt.limit_at is None
            else f"Celery blamed its {attempt.hard_limit or 0:g} s limit"
        )
        message = (
            f"The task's own Timeout fired after {attempt.duration or 0:.1f} s, and {outcome}."
        )
        frame = find_application_frame(attempt.traceback)
        yield Finding("foreign-timeout", message, frame, attempt.task, attempt.ended_at or 0)
