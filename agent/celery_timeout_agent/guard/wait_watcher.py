"""Notice at once when a task leaves a wait in which its limit was deferred."""

from collections.abc import Callable
from typing import Any

import gevent


class WaitWatcher:
    """Calls `callback` in the hub when `greenlet` is in another wait, before that wait can end.

    A timer would miss short waits, and let the task make more calls after its deadline.
    """

    def __init__(self, greenlet: Any, callback: Callable[[], None]) -> None:
        self._greenlet, self._callback = greenlet, callback
        self._position = self._get_position()
        loop = gevent.get_hub().loop
        # The first runs before the loop polls for I/O, and the second before the I/O's callbacks.
        self._prepare = loop.prepare(ref=False, priority=loop.MINPRI)
        self._timer = loop.timer(0, priority=loop.MAXPRI)
        self._prepare.start(self._on_prepare)

    def close(self) -> None:
        self._prepare.close()
        self._timer.close()

    def _on_prepare(self) -> None:
        previous_position, self._position = self._position, self._get_position()
        if self._position != previous_position:
            self._timer.start(self._callback)

    def _get_position(self) -> list[tuple[int, int]]:
        position, frame = [], self._greenlet.gr_frame
        while frame is not None:
            position.append((id(frame.f_code), frame.f_lasti))
            frame = frame.f_back
        return position
