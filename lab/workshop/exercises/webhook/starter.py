"""Gave up, and delivered anyway.

Symptom: when a partner answers 503, `deliver` pages the on-call engineer and
returns "gave up". The partner then gets the message after all, and the stored
result never says so.

Goal: a 503 is tried again, up to three tries in all, and a delivery returns
"delivered" with no alert. A refused connection, another status or a third 503
alerts once and returns "gave up".

Deployment: one gevent worker.
"""

from celery import Celery, Task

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
    except Exception:
        alert(url)
        return "gave up"
    return "delivered"
