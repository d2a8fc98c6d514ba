"""Lesson 8's crawler, as it would be deployed: fetch on gevent, parse on prefork.

Celery reads CELERY_BROKER_URL and CELERY_RESULT_BACKEND. CRAWLER_PAGES is a directory that
every worker can access.
"""

import hashlib
import os
from html.parser import HTMLParser
from pathlib import Path

import requests
from celery import Celery

app = Celery("crawler")
app.conf.task_routes = {"crawler.fetch": {"queue": "io"}, "crawler.parse": {"queue": "cpu"}}


@app.task(time_limit=30)
def fetch(url):
    """I/O-bound, so gevent can enforce its limit. The broker carries a path, not a page."""
    response = requests.get(url, timeout=10)
    response.raise_for_status()
    path = Path(os.environ["CRAWLER_PAGES"], hashlib.sha256(url.encode()).hexdigest())
    path.write_bytes(response.content)
    return str(path)


@app.task(soft_time_limit=10, time_limit=15)
def parse(path):
    """CPU-bound, so its limits need prefork."""
    parser = PageParser()
    parser.feed(Path(path).read_text(encoding="utf-8", errors="replace"))
    return {"title": " ".join(parser.title.split()), "links": parser.links}


class PageParser(HTMLParser):
    def __init__(self):
        super().__init__()
        self.title, self.links = "", []

    def handle_starttag(self, tag, attrs):
        if tag == "a" and (href := dict(attrs).get("href")):
            self.links.append(href)

    def handle_data(self, data):
        if self.lasttag == "title" and not self.title:
            self.title = data
