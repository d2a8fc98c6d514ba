"""A task for each symptom. They are wrong on purpose.

The task names and the 1 s limit are those that docs/symptoms.md quotes. Tasks synchronize with the
test through scratch files named `TASK_ID.SUFFIX`.
"""

import ctypes
import http.client
import subprocess
import time
from contextlib import suppress
from urllib.parse import urlsplit

import gevent
from celery import shared_task
from celery.signals import task_received

from lab import effect, page_url, scratch
from lab.polling import wait_until

# The duration of a wait that must be interrupted.
LONG_WAIT_SECONDS = 60
BEHAVIORS = {}
connections = []


@task_received.connect
def create_received_file(request, **_):
    scratch(f"{request.id}.received").touch()


def get_file(task, suffix):
    return scratch(f"{task.request.id}.{suffix}")


class BlockingClock:
    """A clock whose `sleep` does not yield to the event loop."""

    monotonic = staticmethod(time.monotonic)

    @staticmethod
    def sleep(seconds):
        ctypes.CDLL(None).usleep(int(seconds * 1e6))


def block_until_released(task):
    """Block the event loop until the test releases `task`, and then for longer than the limit."""
    wait_until(get_file(task, "release").exists, LONG_WAIT_SECONDS, clock=BlockingClock)
    BlockingClock.sleep(1.1)


@shared_task(name="crawl.parse", bind=True, time_limit=1)
def parse(self):
    block_until_released(self)
    effect("row saved")


@shared_task(name="crawl.hog", bind=True)
def block_event_loop(self):
    block_until_released(self)


@shared_task(name="crawl.ignore_result", time_limit=0.1, ignore_result=True)
def block_without_result():
    BlockingClock.sleep(0.3)


@shared_task(name="crawl.fetch", bind=True, time_limit=1)
def fetch(self, behavior):
    BEHAVIORS[behavior](self)


@shared_task(name="crawl.poll", bind=True)
def poll(self, behavior):
    BEHAVIORS[behavior](self)


@shared_task(name="crawl.export", bind=True, time_limit=1, acks_late=True, max_retries=0)
def export(self):
    """Time out twice, then end the loop by succeeding."""
    counter_file = get_file(self, "attempts")
    with counter_file.open("a") as file:
        file.write("x")
    if len(counter_file.read_text()) < 3:
        time.sleep(LONG_WAIT_SECONDS)


def register_behavior(function):
    BEHAVIORS[function.__name__] = function
    return function


@register_behavior
def return_immediately(task):
    pass


@register_behavior
def wait_for_blocker(task):
    """Wait until the test releases `task`, then make one more short wait."""
    wait_until(get_file(task, "release").exists, LONG_WAIT_SECONDS)
    time.sleep(0.01)


@register_behavior
def sleep_past_limit(task):
    time.sleep(1.5)


@register_behavior
def sleep_until_interrupted(task):
    time.sleep(LONG_WAIT_SECONDS)


@register_behavior
def swallow_and_return(task):
    with suppress(BaseException):
        time.sleep(LONG_WAIT_SECONDS)


@register_behavior
def swallow_and_continue(task):
    swallow_and_return(task)
    time.sleep(0.5)


@register_behavior
def swallow_until_released(task):
    with suppress(BaseException):
        get_file(task, "entered").touch()
        wait_until(get_file(task, "release").exists, LONG_WAIT_SECONDS)
    wait_until(get_file(task, "release").exists, LONG_WAIT_SECONDS)


@register_behavior
def catch_exception(task):
    with suppress(Exception):
        time.sleep(LONG_WAIT_SECONDS)


@register_behavior
def raise_own_timeout(task):
    with gevent.Timeout(0.2):
        time.sleep(LONG_WAIT_SECONDS)


@register_behavior
def swallow_retry(task):
    effect("ran")
    if not task.request.retries:
        with suppress(Exception):
            task.retry(countdown=0.3)


@register_behavior
def wait_for_subprocess(task):
    script = 'until [ -e "$0" ]; do sleep 0.1; done; touch "$1"'
    argv = ["sh", "-c", script, get_file(task, "release"), get_file(task, "written")]
    subprocess.Popen(argv).wait()


@register_behavior
def use_shared_connection(task):
    url = urlsplit(page_url(delay=LONG_WAIT_SECONDS))
    if not connections:
        connections.append(http.client.HTTPConnection(url.netloc))
    connections[0].request("GET", f"/?{url.query}")
    connections[0].getresponse().read()
