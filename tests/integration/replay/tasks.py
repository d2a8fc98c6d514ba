"""Tasks whose exceptions take many paths. Each waits far longer than its limit."""

import asyncio
import contextlib
import os
import time

import gevent
import requests
from celery import Celery
from celery.exceptions import SoftTimeLimitExceeded as Late

app = Celery("tasks")
MODULE_CONSTANT = "not part of any function"
RETRYABLE = (Late, KeyError)


def download():
    try:
        return requests.get(os.environ["LAB_PAGES_URL"] + "/?delay=60").text
    except requests.Timeout:
        return "slow"
    except (KeyError, ValueError) as error:
        return str(error)
    except Exception:
        return "failed"
    finally:
        print("closed")


@contextlib.contextmanager
def hold_lock():
    try:
        yield
    finally:
        print("released")


@app.task(time_limit=1)
def skip_every_handler():
    with hold_lock():
        download()


@app.task(time_limit=1)
def catch_in_one_line():
    # fmt: off
    try: time.sleep(60)  # noqa: E701
    except ValueError: pass  # noqa: E701
    except: pass  # noqa: E701, E722
    # fmt: on
    return "done"


@app.task(soft_time_limit=1, queue="processes")
def catch_by_alias():
    try:
        time.sleep(60)
    except RETRYABLE:
        return "partial"


def recurse(depth):
    return recurse(depth - 1) if depth else time.sleep(60)


@app.task(time_limit=1)
def recurse_deeply():
    recurse(100)


@app.task(time_limit=1)
def poll_until_stopped():
    while True:
        try:
            time.sleep(0.01)
        finally:
            count = 1
    return count


def call_service(delays):
    time.sleep(delays.pop())


@app.task(soft_time_limit=1, queue="processes")
def swallow_in_library():
    import tenacity

    tenacity.retry(stop=tenacity.stop_after_attempt(2))(call_service)([0, 60])


@app.task(time_limit=60)
def handle_own_errors():
    try:
        with contextlib.nullcontext():
            int("x")
    except KeyError:
        return "key"
    except ValueError:
        with contextlib.suppress(OSError):
            os.stat("")
    with contextlib.suppress(gevent.Timeout), gevent.Timeout(0.01):
        time.sleep(60)
    return sum(index for index in range(10**5))


@app.task(time_limit=1)
def fail_in_handler():
    try:
        time.sleep(60)
    except BaseException:
        try:
            {}["a"]
        except KeyError:
            print("ignored")
        raise


@app.task(time_limit=1)
def span_several_lines():
    try:
        sorted(
            [60],  # The argument of `time.sleep`.
            key=time.sleep,
        )
    except (
        KeyError,
        requests.Timeout,
    ):
        return "skipped"
    except BaseException as error:
        raise error


@app.task(time_limit=60)
def split_group():
    try:
        raise ExceptionGroup("errors", [ValueError(), KeyError()])
    except* ValueError:
        print("value")
    except* OSError:
        print("os")
    except* KeyError:
        print("key")


async def sleep_until_canceled():
    try:
        await asyncio.sleep(60)
    finally:
        print("canceled")


@app.task(soft_time_limit=1, queue="processes")
def run_coroutine():
    asyncio.run(sleep_until_canceled())


@app.task(time_limit=60)
def leak_own_timeout():
    with gevent.Timeout(0.01):
        time.sleep(60)


@app.task(autoretry_for=[ValueError], max_retries=1, default_retry_delay=0, queue="processes")
def retry_automatically():
    int("x")


@app.task(bind=True, max_retries=0, queue="processes")
def exhaust_retries(self):
    try:
        int("x")
    except ValueError as error:
        raise self.retry(exc=error)  # noqa: B904


@app.task(queue="processes")
def run_generated_code():
    import attrs

    attrs.make_class("Point", ["x"])(1)


@app.task
def exhaust_recursion():
    def descend(depth):
        try:
            return descend(depth + 1)
        except RecursionError:
            return "caught"

    return descend(0)


@app.task
def count_far():
    total = 0
    for index in range(10**5):
        total += index
    return total


@app.task
def show_markup(argument):
    from lab import effect

    effect("</script><img src=x onerror=alert(1)> `é` $title")
    effect(f"read {__file__} with {os.environ['SERVICE_TOKEN']}")
    return argument, "<b>bold</b>"
