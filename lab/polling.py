"""Wait for a condition by polling it."""

import math
import time
from collections.abc import Callable
from typing import Protocol


class Clock(Protocol):
    """The part of the `time` module that a test replaces."""

    def monotonic(self) -> float: ...

    def sleep(self, seconds: float, /) -> None: ...


def wait_until[T](
    condition: Callable[[], T],
    timeout: float = math.inf,
    *,
    interval: float = 0.004,
    clock: Clock = time,
) -> T:
    """Call `condition` every `interval` seconds until it is true or `timeout` seconds pass.

    Return its last value, which is false after a timeout. It is always called at least once.
    """
    deadline = clock.monotonic() + timeout
    while not (value := condition()) and (remaining := deadline - clock.monotonic()) > 0:
        clock.sleep(min(interval, remaining))
    return value
