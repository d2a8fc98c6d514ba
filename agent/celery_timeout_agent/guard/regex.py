"""Interrupt a backtracking regular expression that application code runs.

The regex engine holds the GIL, so the watchdog thread cannot run, but it does call signal handlers.
The watchdog keeps postponing a CPU-time timer, whose signal therefore arrives only while the
watchdog is locked out. Running the handler also lets the watchdog take a sample.
"""

import re
import signal
from types import FrameType

from greenlet import getcurrent

from . import registry
from .frames import get_module
from .loops import LoopInterrupter

_MIN_DELAY_SECONDS = 0.01
_PATTERN_METHODS = {
    name for name in dir(re.Pattern) if callable(getattr(re.Pattern, name)) and name[0] != "_"
}


class RegexInterrupter:
    def __init__(self, loops: LoopInterrupter) -> None:
        self._loops = loops
        self._previous_position: tuple[int, int, int] | None = None
        if not callable(signal.getsignal(signal.SIGVTALRM)):  # A profiler may be using it.
            signal.signal(signal.SIGVTALRM, self._on_signal)
            signal.siginterrupt(signal.SIGVTALRM, False)

    def postpone_signal(self, seconds: float) -> None:
        if self._owns_signal():
            # The first signal can arrive before the watchdog asks for the GIL, so it repeats soon.
            delay = max(seconds, _MIN_DELAY_SECONDS)
            signal.setitimer(signal.ITIMER_VIRTUAL, delay, _MIN_DELAY_SECONDS)

    def close(self) -> None:
        """Ignore the signal from now on. By default it would kill a worker that exits or execs."""
        if self._owns_signal():
            signal.signal(signal.SIGVTALRM, signal.SIG_IGN)
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)

    def _owns_signal(self) -> bool:
        return signal.getsignal(signal.SIGVTALRM) == self._on_signal

    def _on_signal(self, signal_number: int, frame: FrameType | None) -> None:
        previous_position, self._previous_position = self._previous_position, None
        execution = registry.get_owner(getcurrent())
        if frame is None or execution is None or _PATTERN_METHODS.isdisjoint(frame.f_code.co_names):
            return
        caller = frame.f_back if get_module(frame) == "re" else frame
        if caller is None or not execution.scope.is_application(caller):
            return
        if self._loops.is_interruptible(caller, execution):
            # A loop in `caller` would have been interrupted at its checkpoint by now. So two
            # signals at the same instruction are inside one call, and not at the ends of two.
            self._previous_position = id(caller), caller.f_lasti, frame.f_lasti
            if self._previous_position == previous_position:
                execution.interrupt_loop(caller, caller.f_lineno)
