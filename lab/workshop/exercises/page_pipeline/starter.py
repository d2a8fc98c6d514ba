"""One task, two kinds of work.

Symptom: `crawl` downloads a page and parses it. One huge page holds up every
download on the worker, runs through its limit and is saved regardless.

Goal: `crawl(url)` still gets a page's words saved. Downloads stay on gevent,
under their limit, and no parse runs there. A parse is stopped after 0.5 s,
saves nothing and is reported as FAILURE.

Deployment: a gevent worker on the default queue, and a prefork worker on the
queue "cpu".
"""

from celery import Celery

from lab.workshop.services import download, parse, save

app = Celery("crawler")


@app.task(time_limit=0.5)
def crawl(url: str) -> None:
    page = download(url)
    save(url, parse(page))
