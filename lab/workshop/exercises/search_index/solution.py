"""Give the event loop a turn between steps.

The limit is a timer on the loop, and `parse` never lets the loop run. A real
wait after each chapter does, so the task overruns by one chapter at most.
`sleep(0)` is not enough: it lets timers fire only about once in 50 calls. If
one step can be long, the work belongs on prefork.
"""

import gevent
from celery import Celery

from lab.workshop.services import parse, save

app = Celery("search")


@app.task(time_limit=0.5)
def index(book: str, chapters: list[str]) -> None:
    words: set[str] = set()
    for chapter in chapters:
        words.update(parse(chapter))
        gevent.sleep(0.001)
    save(book, sorted(words))
