"""Each detector yields the findings of its kinds for one run."""

from collections.abc import Callable, Iterator

from lab.analysis.detectors import event_loop, exception_handlers, limits, states
from lab.analysis.findings import Finding
from lab.model import Run

DETECTORS: tuple[Callable[[Run], Iterator[Finding]], ...] = (
    exception_handlers.detect_swallowed_exceptions,
    exception_handlers.detect_foreign_timeouts,
    exception_handlers.detect_slow_cleanup,
    event_loop.detect_blocking,
    limits.detect_ignored_limits,
    limits.detect_surviving_children,
    states.detect_misleading_states,
    states.detect_redeliveries,
)
