"""Give each kind of work its own task, queue and limit.

`crawl` only waits, so gevent's timer can stop it. `parse_page` only computes,
so it goes to prefork, where the parent process keeps the clock. A chain of the
two works too. In production, send a large page's key in a store through the
broker, and not the page itself.
"""

from celery import Celery

from lab.workshop.services import download, parse, save

app = Celery("crawler")


@app.task(time_limit=0.5)
def crawl(url: str) -> None:
    parse_page.delay(url, download(url))


@app.task(queue="cpu", time_limit=0.5)
def parse_page(url: str, page: str) -> None:
    save(url, parse(page))
