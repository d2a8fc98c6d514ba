"""`revoke(terminate=True)` 1 s into a 3 s wait."""

import time
from threading import Timer

from celery import Task, shared_task

from lab import effect


@shared_task(bind=True)
def fetch(self: Task) -> None:
    # As an operator would. From this thread, the termination could land inside the call itself.
    Timer(1, self.app.control.revoke, [self.request.id], {"terminate": True}).start()
    time.sleep(3)
    effect("page saved")
