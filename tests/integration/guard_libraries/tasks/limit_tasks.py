"""Tasks whose limit, retry or cleanup the guard must preserve."""

import signal
import time

import gevent
import gevent.event
from app import app, busy_wait, record_event
from celery import chord

# Far longer than any limit, but finite, so that a missed limit fails one test only.
LONG_LOOP_SECONDS = 20

cleanup_started = gevent.event.Event()
neighbor_started = gevent.event.Event()
neighbor_finished = gevent.event.Event()


@app.task(name="retry_on_timeout", bind=True)
def retry_on_timeout(self):
    record_event(f"attempt {self.request.retries}")
    if self.request.retries:
        # Celery publishes a retry before it stores RETRY, which could overwrite this result.
        while self.backend.get_state(self.request.id) != "RETRY":
            time.sleep(0.01)
        return 1
    try:
        time.sleep(600)
    except gevent.Timeout:
        raise self.retry(countdown=0.1, time_limit=600) from None


@app.task(name="record_error")
def record_error(request, exception, traceback):
    record_event("errback", request.id)


@app.task(name="add_all")
def add_all(numbers):
    return sum(numbers)


@app.task(name="start_chord")
def start_chord(time_limit):
    header = [retry_on_timeout.s().set(time_limit=time_limit), add_all.s([2])]
    return chord(header)(add_all.s()).id


@app.task(name="recurse_forever")
def recurse_forever():
    def descend(depth):
        time.sleep(0.0001)
        return descend(depth + 1)

    return descend(0)


@app.task(name="start_and_wait")
def start_and_wait():
    neighbor_started.set()
    time.sleep(0.3)


@app.task(name="wait_then_compute")
def wait_then_compute():
    neighbor_started.wait()
    busy_wait(LONG_LOOP_SECONDS)
    record_event("completed")


@app.task(name="use_sigalrm_then_compute")
def use_sigalrm_then_compute():
    previous_handler = signal.signal(signal.SIGALRM, lambda *_: None)
    signal.alarm(60)
    signal.alarm(0)
    signal.signal(signal.SIGALRM, previous_handler)
    busy_wait(LONG_LOOP_SECONDS)
    record_event("completed")


@app.task(name="clean_up_briefly")
def clean_up_briefly():
    try:
        time.sleep(600)
    finally:
        cleanup_started.set()
        neighbor_finished.wait()
        time.sleep(0.01)
        time.sleep(0.01)
        record_event("cleaned up")


@app.task(name="block_during_cleanup")
def block_during_cleanup(seconds):
    record_event("start")
    cleanup_started.wait()
    busy_wait(seconds)
    neighbor_finished.set()
