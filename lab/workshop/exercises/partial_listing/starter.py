"""It worked on prefork.

Symptom: `collect` is meant to stop after 0.5 s and return the pages that it has
by then. Since it moved from prefork to gevent, a slow site makes it fail at
1.25 s and lose them all.

Goal: after 0.5 s in all, the task stops, in the middle of a download if need
be, and succeeds with the pages so far. Keep the hard limit as a backstop.

Deployment: one gevent worker. There is no going back to prefork.
"""

import logging

from celery import Celery
from celery.exceptions import SoftTimeLimitExceeded

from lab.workshop.services import download

app = Celery("listings")
log = logging.getLogger(__name__)


@app.task(soft_time_limit=0.5, time_limit=1.25)
def collect(urls: list[str]) -> list[str]:
    pages = []
    try:
        for url in urls:
            pages.append(download(url))
    except SoftTimeLimitExceeded:
        log.warning("Out of time after %d of %d pages", len(pages), len(urls))
    return pages
