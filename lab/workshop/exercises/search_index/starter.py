"""Failed, but only after it finished.

Symptom: `index` has a 0.5 s limit. On a book with long chapters it runs for
three times that, saves the index, and is then reported as FAILURE.

Goal: a book that takes too long fails within a chapter or two of the limit, and
nothing is saved. A book that fits is indexed in full. Keep the limit.

Deployment: one gevent worker. There is no prefork worker to move the task to.
"""

from celery import Celery

from lab.workshop.services import parse, save

app = Celery("search")


@app.task(time_limit=0.5)
def index(book: str, chapters: list[str]) -> None:
    words: set[str] = set()
    for chapter in chapters:
        words.update(parse(chapter))
    save(book, sorted(words))
