"""A celery-batches task, which reaches the pool without Celery's `Request` or tracer."""

import time

import gevent
from app import app, record_event
from celery_batches import Batches


@app.task(name="process_batch", base=Batches, flush_every=1, flush_interval=60)
def process_batch(requests):
    (request,) = requests
    try:
        time.sleep(20)
    except gevent.Timeout:
        record_event("interrupted", request.id)
        raise
    finally:
        record_event("end", request.id)
