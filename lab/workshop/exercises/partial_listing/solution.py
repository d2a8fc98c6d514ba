"""Set the timer yourself.

The gevent pool ignores `soft_time_limit`. One `gevent.Timeout` round the whole
loop does its job, and can raise the same exception, so the handler stays as it
was. Like every timer on gevent, it fires only while the task waits. The lab's
guard makes `soft_time_limit` itself work on gevent.
"""

import logging

import gevent
from celery import Celery
from celery.exceptions import SoftTimeLimitExceeded

from lab.workshop.services import download

app = Celery("listings")
log = logging.getLogger(__name__)


@app.task(time_limit=1.25)
def collect(urls: list[str]) -> list[str]:
    pages = []
    try:
        with gevent.Timeout(0.5, SoftTimeLimitExceeded):
            for url in urls:
                pages.append(download(url))
    except SoftTimeLimitExceeded:
        log.warning("Out of time after %d of %d pages", len(pages), len(urls))
    return pages
