"""Mend the route, narrow the handler, and make the write safe to repeat.

The route named `crawler.parse` and the task is `crawler.parse_page`, so parsing
ran on gevent and the prefork worker sat idle. The huge page held the loop,
stored its row and only then timed out.

Downloads that were under way passed their limits meanwhile. The bare `except:`
took each timeout for a page that was gone, so they were stored empty, as
SUCCESS, and never got their second chance.

Any failure after `insert`, from the late timeout or from the search service,
led to a second crawl and a second row. `save` replaces the row.
"""

import logging
from typing import Any

from celery import Celery, Task

from lab.workshop.services import NotFound, download, parse, post, save

app = Celery("crawler")
app.conf.task_routes = {"crawler.parse_page": {"queue": "cpu"}}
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
    except NotFound:
        log.info("%s is gone", url)
        return ""


@app.task(name="crawler.fetch_page", base=SecondChance, time_limit=0.5)
def fetch_page(url: str, crawl: int) -> None:
    parse_page.delay(url, crawl, read(url))


@app.task(name="crawler.parse_page", base=SecondChance, time_limit=0.5)
def parse_page(url: str, crawl: int, page: str) -> None:
    words = parse(page)
    save(url, words)
    log.info("%s stored with %d words", url, len(words))
    post(f"https://search.example/?changed={url}", "reindex")
