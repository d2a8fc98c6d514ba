"""The incident.

Symptom: after last night's crawl some pages are in the table more than once,
and some healthy pages are there with no words, although their tasks succeeded.
You have this source, and the workers' logs and stored states in the folder
incident/. Three faults are feeding each other. Name them from that evidence
before you run a check.

Goal: each page has one row, with its real words, and is announced to the search
service, even if the site or that service fails once. A page that is gone (404)
has one row with no words. A parse is stopped after 0.5 s, stores nothing and
never holds up a download. Keep the limits.

Deployment: a gevent worker on the default queue, and a prefork worker on the
queue "cpu".
"""

import logging
from typing import Any

from celery import Celery, Task

from lab.workshop.services import download, insert, parse, post

app = Celery("crawler")
app.conf.task_routes = {"crawler.parse": {"queue": "cpu"}}
log = logging.getLogger("crawler")


class SecondChance(Task):
    """Crawl a page once more if any step of its first crawl fails."""

    def on_failure(self, error: Exception, task_id: str, args: Any, *details: Any) -> None:
        url, crawl = args[:2]
        if crawl == 1:
            log.warning("%s failed, crawling it again", url)
            fetch_page.delay(url, 2)


def read(url: str) -> str:
    try:
        return download(url)
    except:  # noqa: E722 - wrong on purpose
        log.info("%s is gone", url)
        return ""


@app.task(name="crawler.fetch_page", base=SecondChance, time_limit=0.5)
def fetch_page(url: str, crawl: int) -> None:
    parse_page.delay(url, crawl, read(url))


@app.task(name="crawler.parse_page", base=SecondChance, time_limit=0.5)
def parse_page(url: str, crawl: int, page: str) -> None:
    words = parse(page)
    insert(url, words)
    log.info("%s stored with %d words", url, len(words))
    post(f"https://search.example/?changed={url}", "reindex")
