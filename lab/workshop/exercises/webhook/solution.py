"""Let `Retry` through.

`self.retry()` sends the next attempt and then raises `Retry`, an ordinary
`Exception`. The broad handler caught it, alerted and returned, so Celery stored
SUCCESS and dropped the later result. On the last try `retry()` raises
`MaxRetriesExceededError`, which rightly reaches the broad handler.
"""

from celery import Celery, Task
from celery.exceptions import Retry

from lab.workshop.services import alert, post

app = Celery("webhooks")


@app.task(bind=True, max_retries=2, default_retry_delay=0.1)
def deliver(self: Task, url: str, message: str) -> str:
    try:
        status = post(url, message)
        if status == 503:
            raise self.retry()
        if status != 200:
            raise ValueError(f"{url} answered {status}")
    except Retry:
        raise
    except Exception:
        alert(url)
        return "gave up"
    return "delivered"
