"""Correct tasks. None of them may get a finding."""

import contextlib
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import gevent
import requests
from celery import Celery, exceptions
from celery.exceptions import Retry, SoftTimeLimitExceeded
from celery.exceptions import SoftTimeLimitExceeded as SoftAlias

from lab import burn, effect, page_url

LIMIT = 1
# Only a limit ends a wait of this length.
LONG_WAIT = 60
HANDLED_ERRORS = (KeyError, SoftTimeLimitExceeded)
app = Celery()
app.conf.task_time_limit = LIMIT
shared_pool = ThreadPoolExecutor(2)


def soft_limited(function):
    return app.task(soft_time_limit=LIMIT, time_limit=LONG_WAIT)(function)


@app.task
def stopped():
    time.sleep(LONG_WAIT)


@app.task
def stopped_in_http():
    requests.get(page_url(delay=LONG_WAIT))


@app.task
def except_exception():
    try:
        time.sleep(LONG_WAIT)
    except Exception:
        effect("handler")


@app.task
def cleanup_and_reraise():
    try:
        time.sleep(LONG_WAIT)
    except BaseException:
        time.sleep(0.01)
        raise


@app.task
def reraised_by_name():
    try:
        time.sleep(LONG_WAIT)
    except BaseException as error:
        raise error


@app.task
def saved_and_raised_later():
    try:
        time.sleep(LONG_WAIT)
    except BaseException as error:
        saved_error = error
    effect("cleanup")
    raise saved_error


@app.task
def quick_finally():
    try:
        time.sleep(LONG_WAIT)
    finally:
        effect("cleanup")


@contextlib.contextmanager
def transaction():
    try:
        yield
    except BaseException:
        effect("rolled back")
        raise


@app.task
def context_manager():
    with threading.Lock(), transaction():
        time.sleep(LONG_WAIT)


def iterate_rows():
    try:
        yield 1
    finally:
        effect("cursor closed")


@app.task
def generator_closed_by_unwinding():
    try:
        for _ in iterate_rows():
            time.sleep(LONG_WAIT)
    finally:
        effect("cleanup")


@app.task
def error_handled_in_cleanup():
    try:
        time.sleep(LONG_WAIT)
    finally:
        with contextlib.suppress(KeyError):
            {}["missing"]


@app.task
def unwound_through_many_blocks():
    with threading.Lock():
        try:
            with transaction():
                return [time.sleep(LONG_WAIT) for _ in range(2)]
        except KeyError as error:
            return str(error)
        finally:
            effect("cleanup")


@app.task
def own_timer_checked():
    own_timeout = gevent.Timeout(LONG_WAIT)
    try:
        with own_timeout:
            time.sleep(LONG_WAIT)
    except gevent.Timeout as timeout:
        if timeout is not own_timeout:
            raise


@app.task
def own_timer_silent():
    with gevent.Timeout(0.05, False):
        time.sleep(LONG_WAIT)
    time.sleep(LONG_WAIT)


@app.task
def own_timer_with_an_exception():
    with contextlib.suppress(TimeoutError), gevent.Timeout(0.05, TimeoutError):
        time.sleep(LONG_WAIT)
    time.sleep(LONG_WAIT)


@app.task
def short_bursts():
    while True:
        burn(0.02)
        gevent.sleep(0.03)


@app.task
def child_killed():
    child = gevent.spawn(time.sleep, LONG_WAIT)
    try:
        child.get()
    finally:
        child.kill()


@app.task
def subprocess_run():
    subprocess.run(["sleep", str(LONG_WAIT)])


@app.task
def idle_executor_threads():
    shared_pool.submit(time.sleep, 0.01).result()
    time.sleep(LONG_WAIT)


@app.task
def calls_another_task():
    stopped()


@soft_limited
def soft_named():
    try:
        time.sleep(LONG_WAIT)
    except SoftTimeLimitExceeded:
        time.sleep(0.3)
        return "partial"


@soft_limited
def soft_named_by_alias():
    with contextlib.suppress(SoftAlias):
        time.sleep(LONG_WAIT)


@soft_limited
def soft_named_in_a_tuple():
    try:
        time.sleep(LONG_WAIT)
    except HANDLED_ERRORS:
        return "partial"


@soft_limited
def soft_named_then_replaced():
    try:
        time.sleep(LONG_WAIT)
    except exceptions.SoftTimeLimitExceeded:
        raise RuntimeError("too slow") from None


@soft_limited
def soft_with_slow_finally():
    try:
        time.sleep(LONG_WAIT)
    finally:
        time.sleep(0.3)


@app.task(soft_time_limit=LIMIT, time_limit=LONG_WAIT, autoretry_for=(Exception,), max_retries=1)
def soft_autoretried():
    time.sleep(LONG_WAIT)


soft_autoretried.default_retry_delay = 0


@app.task(bind=True, time_limit=LONG_WAIT)
def retried(self):
    try:
        if not self.request.retries:
            self.retry(countdown=0.1)
    except Retry:
        raise
    except Exception:
        effect("handler")


@app.task(bind=True, time_limit=LONG_WAIT)
def retried_without_throwing(self):
    if not self.request.retries:
        self.retry(countdown=0.1, throw=False)
