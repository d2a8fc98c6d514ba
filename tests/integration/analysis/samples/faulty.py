"""Tasks that are wrong on purpose. A `# here` comment marks the line that a finding must name."""

import contextlib
import ctypes
import functools
import hashlib
import os
import re
import shlex
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gevent
import gevent.pool
from celery import Celery
from gevent import monkey

from celery_timeout_agent.task_helpers import burn, effect, scratch

sys.path.append(str(Path(__file__).with_name("site-packages")))
import vendor

LIMIT, SHORT_LIMIT = 1, 0.5
# Only a limit, a revoke or the end of the run ends a wait of this length.
LONG_WAIT = 100
app = Celery()


def continue_working():
    """Work on after a timeout: briefly on gevent, and until SIGKILL on prefork."""
    time.sleep(0.3 if monkey.is_module_patched("time") else LONG_WAIT)


def build_blocking_command():
    """Return a shell command that blocks until the test calls `release_commands`."""
    return f": < {shlex.quote(str(scratch('release.fifo')))}"


def hard_limited(function):
    return app.task(time_limit=LIMIT)(function)


def soft_limited(function):
    return app.task(soft_time_limit=LIMIT)(function)


def look_up():
    try:  # noqa: SIM105
        time.sleep(LONG_WAIT)
    except:  # here  # noqa: E722
        pass


@hard_limited
def nested_bare_except():
    try:
        look_up()
    except gevent.Timeout:
        effect("top handler")
        raise
    continue_working()


@hard_limited
def base_exception():
    try:
        time.sleep(LONG_WAIT)
    except ValueError:
        raise
    except BaseException:  # here
        pass
    continue_working()


@hard_limited
def suppressed():
    with contextlib.suppress(BaseException):  # here
        time.sleep(LONG_WAIT)
    continue_working()


@hard_limited
def finally_return():
    try:
        time.sleep(LONG_WAIT)
    finally:  # here
        return "partial"  # noqa: B012


@hard_limited
def replaced():
    try:
        time.sleep(LONG_WAIT)
    except BaseException as error:  # here
        raise RuntimeError("wrapped") from error


@hard_limited
def timeout_without_raise():
    try:
        time.sleep(LONG_WAIT)
    except gevent.Timeout:  # here
        effect("cleanup")


@hard_limited
def retry_loop():
    for wait in functools.partial(time.sleep, LONG_WAIT), continue_working:
        try:  # noqa: SIM105
            wait()
        except:  # here  # noqa: E722
            pass


@hard_limited
def reraised_then_swallowed():
    try:
        try:
            time.sleep(LONG_WAIT)
        except BaseException:
            effect("cleanup")
            raise
    except BaseException:  # here
        pass


@hard_limited
def in_dependency():
    vendor.get_cached(LONG_WAIT)
    continue_working()


def suppress_errors(function):
    @functools.wraps(function)
    def call_suppressed():
        try:
            return function()
        except BaseException:  # here
            return None

    return call_suppressed


@hard_limited
@suppress_errors
def in_decorator():
    time.sleep(LONG_WAIT)


@contextlib.contextmanager
def log_and_suppress():
    try:
        yield
    except BaseException:  # here
        effect("logged")


@hard_limited
def in_context_manager():
    with log_and_suppress():
        time.sleep(LONG_WAIT)
    continue_working()


class Suppressor:
    def __enter__(self):
        pass

    def __exit__(self, *details):
        return True


@hard_limited
def in_exit_method():
    with Suppressor():  # here
        time.sleep(LONG_WAIT)


class SuppressingTask(app.Task):
    def __call__(self):
        try:
            return super().__call__()
        except BaseException:  # here
            return None


@app.task(base=SuppressingTask, time_limit=LIMIT)
def in_base_class():
    time.sleep(LONG_WAIT)


@hard_limited
def own_timer_handler_catches_limit():
    try:
        with gevent.Timeout(LONG_WAIT):
            time.sleep(LONG_WAIT)
    except gevent.Timeout:  # here
        pass


@soft_limited
def soft_in_except_exception():
    try:
        time.sleep(LONG_WAIT)
    except Exception:  # here
        effect("fallback")


@app.task(soft_time_limit=LIMIT, time_limit=3 * LIMIT)
def soft_swallowed_then_hard():
    try:
        time.sleep(LONG_WAIT)
    except Exception:  # here
        time.sleep(LONG_WAIT)


@app.task(bind=True, max_retries=1)
def swallowed_retry(self):
    try:
        if not self.request.retries:
            self.retry(countdown=0.2)
    except Exception:  # here
        return "swallowed"


@app.task(time_limit=LONG_WAIT)
def own_timer_misattributed():
    with gevent.Timeout(0.1):
        time.sleep(LONG_WAIT)  # here


@app.task
def own_timer_lost():
    with gevent.Timeout(0.1):
        time.sleep(LONG_WAIT)  # here


@app.task(time_limit=SHORT_LIMIT)
def cpu_loop():  # here
    burn(SHORT_LIMIT + 0.2)


@app.task(time_limit=SHORT_LIMIT)
def cpu_after_io():
    time.sleep(0.001)
    deadline = time.thread_time() + SHORT_LIMIT + 0.1
    while time.thread_time() < deadline: pass  # here  # noqa: E701  # fmt: skip
    time.sleep(0.001)


@app.task
def cpu_in_dependency():
    vendor.use_cpu(0.3)  # here


@app.task
def yields_without_running_timers():
    for _ in range(10):
        vendor.use_cpu(0.04)  # here
        gevent.sleep(0)


@app.task
def regex():
    text = "a" * 23 + "b"
    re.match(r"(a+)+$", text)  # here
    return len(text)


@app.task
def holds_the_gil():
    count = 40_000_000
    total = sum(range(count))  # here
    return total - count


@app.task
def releases_the_gil():
    hashlib.pbkdf2_hmac("sha256", b"x", b"y", 2_000_000)  # here
    return "hashed"


@app.task
def query():
    sql = "with recursive n(i) as (select 1 union all select i+1 from n limit 3e6) select 1 from n"
    sqlite3.connect(":memory:").execute(f"select count(*) from ({sql})").fetchone()  # here


@app.task
def c_sleep():
    ctypes.CDLL(None).usleep(600_000)  # here


@app.task(time_limit=SHORT_LIMIT)
def stuck_in_c():
    sum(range(10**12))  # here


@app.task(time_limit=SHORT_LIMIT)
def endless():
    while True:
        burn(0.01)  # here


@hard_limited
def slow_finally():
    try:
        time.sleep(LONG_WAIT)
    finally:  # here
        continue_working()


@hard_limited
def slow_handler():
    try:
        time.sleep(LONG_WAIT)
    except BaseException:  # here
        continue_working()
        raise


def outlive_limit():
    time.sleep(LIMIT + 0.5)
    effect("child's effect")


@hard_limited
def child_greenlet():
    gevent.spawn(outlive_limit).get()  # here


@hard_limited
def greenlet_pool():
    gevent.pool.Pool(2).map(lambda _: outlive_limit(), range(2))  # here


@hard_limited
def hub_thread():
    microseconds = int((LIMIT + 0.5) * 1e6)
    gevent.get_hub().threadpool.apply(ctypes.CDLL(None).usleep, [microseconds])  # here


@hard_limited
def child_thread():
    thread = threading.Thread(target=outlive_limit)
    thread.start()  # here
    thread.join()


@hard_limited
def executor():
    with ThreadPoolExecutor() as pool:
        pool.submit(outlive_limit).result()  # here


@hard_limited
def popen():
    subprocess.Popen(["sh", "-c", build_blocking_command()]).wait()  # here


@soft_limited
def popen_soft():
    subprocess.Popen(["sh", "-c", build_blocking_command()]).wait()  # here


@hard_limited
def shell():
    subprocess.run(f"({build_blocking_command()}); true", shell=True)  # here


@hard_limited
def system():
    os.system(build_blocking_command())  # here


@app.task(time_limit=LIMIT, soft_time_limit=SHORT_LIMIT)
def both_limits():  # here
    time.sleep(LIMIT + 0.5)


@app.task(time_limit=SHORT_LIMIT, acks_late=True, acks_on_timeout=False)
def requeued():  # here
    time.sleep(LONG_WAIT)


@app.task(acks_late=True)
def redelivered():  # here
    time.sleep(LONG_WAIT)


neighbor_started, blocking_finished = threading.Event(), threading.Event()


@app.task
def blocks_repeatedly():
    neighbor_started.wait()
    for _ in range(3):
        vendor.use_cpu(0.2)  # here
        time.sleep(0.05)
    blocking_finished.set()


@app.task
def suspended_neighbor():
    neighbor_started.set()
    while not blocking_finished.wait(0.01):
        pass


@app.task
def queued_neighbor():
    pass


@app.task
def survives_revoke():  # here
    with contextlib.suppress(BaseException):
        effect("waiting")
        time.sleep(LONG_WAIT)
    subprocess.run(["sh", "-c", build_blocking_command()])


timeout_swallowed = threading.Event()


@app.task(time_limit=0.1)
def slow_to_unwind():
    try:
        time.sleep(LONG_WAIT)
    finally:
        timeout_swallowed.wait()


@app.task(time_limit=2 * LIMIT)
def swallows_during_unwinding():
    try:
        time.sleep(LONG_WAIT)
    except KeyError:
        raise
    except:  # here  # noqa: E722
        effect("swallowed")
    time.sleep(0.2)
    timeout_swallowed.set()


# The guard has to interrupt these a second time.


@hard_limited
def suppresses_then_waits():
    with contextlib.suppress(BaseException):
        time.sleep(LONG_WAIT)
    time.sleep(LONG_WAIT)


@hard_limited
def catches_timeout_then_waits():
    try:
        with gevent.Timeout(LONG_WAIT):
            time.sleep(LONG_WAIT)
    except gevent.Timeout:
        effect("fallback")
    time.sleep(LONG_WAIT)


@hard_limited
def endless_finally():
    try:
        time.sleep(LONG_WAIT)
    finally:
        time.sleep(LONG_WAIT)
