"""`revoke(terminate=True)` 1 s into a wait inside a bare `except:`."""

import time
from threading import Timer

from celery import Task, shared_task

from lab import effect


@shared_task(bind=True)
def fetch(self: Task) -> None:
    # As an operator would. From this thread, the termination could land inside the call itself.
    Timer(1, self.app.control.revoke, [self.request.id], {"terminate": True}).start()
    try:
        time.sleep(3)
    except:  # noqa: E722 - wrong on purpose: it catches the termination too
        effect("handler ran")
    time.sleep(1)
    effect("page saved")
