"""Patterns of real applications: shared executors, threads, callbacks, subprocesses and cleanup."""

import asyncio
import logging
import logging.handlers
import multiprocessing
import queue
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import gevent
import gevent.event
import gevent.monkey
import gevent.pool
import jinja2
import requests
from app import app, busy_wait, record_event
from celery import current_task
from celery.exceptions import Ignore, Reject, SoftTimeLimitExceeded

# Far longer than any limit, but finite, so that a missed limit fails one test only.
LONG_SECONDS = 5
# Several times as long as the guard needs to interrupt a loop.
SHORT_SECONDS = 0.3

executor = ThreadPoolExecutor(1)
flush_requests = queue.Queue()
cleanup_started = gevent.event.Event()
neighbor_finished = gevent.event.Event()
blocker_finished = gevent.event.Event()
WORKLOADS = {}


def register_workload(function):
    WORKLOADS[function.__name__] = function
    return function


@app.task(name="run_workload")
def run_workload(name, *args):
    WORKLOADS[name](*args)
    record_event("completed")


@register_workload
def loop_in_child_greenlet():
    gevent.spawn(busy_wait, LONG_SECONDS).get()


@register_workload
def loop_in_grandchild_greenlet():
    gevent.spawn(loop_in_child_greenlet).get()


@register_workload
def loop_in_gevent_pool():
    gevent.pool.Pool(2).map(busy_wait, [LONG_SECONDS] * 3)


@register_workload
def loop_in_own_executor():
    with ThreadPoolExecutor(1) as own_executor:
        own_executor.submit(busy_wait, LONG_SECONDS).result()


@register_workload
def loop_with_sleep_zero():
    deadline = time.monotonic() + LONG_SECONDS
    while time.monotonic() < deadline:
        gevent.sleep(0)


@register_workload
def loop_in_eager_subtask():
    compute.apply([LONG_SECONDS]).get(disable_sync_subtasks=False)


@register_workload
def loop_in_asyncio():
    async def compute_in_coroutine():
        await asyncio.sleep(0)
        busy_wait(LONG_SECONDS)

    asyncio.run(compute_in_coroutine())


@register_workload
def loop_in_template_callback():
    jinja2.Template("{{ busy_wait(seconds) }}").render(busy_wait=busy_wait, seconds=LONG_SECONDS)


@register_workload
def loop_in_generator_that_library_consumes():
    def generate_pairs():
        busy_wait(LONG_SECONDS)
        yield "name", "value"

    requests.structures.CaseInsensitiveDict(generate_pairs())


@register_workload
def loop_in_context_manager_setup():
    @contextmanager
    def prepare():
        busy_wait(LONG_SECONDS)
        yield

    with prepare():
        pass


@register_workload
def loop_in_except_block():
    try:
        raise KeyError
    except KeyError:
        busy_wait(LONG_SECONDS)


@register_workload
def loop_with_monitoring_tools():
    """A debugger, a coverage tool and a profiler use these identifiers."""
    monitoring = sys.monitoring
    tool_ids = monitoring.DEBUGGER_ID, monitoring.COVERAGE_ID, monitoring.PROFILER_ID
    for tool_id in tool_ids:
        monitoring.use_tool_id(tool_id, "other tool")
    sys.settrace(lambda *_: None)
    try:
        busy_wait(LONG_SECONDS)
    finally:
        sys.settrace(None)
        for tool_id in tool_ids:
            monitoring.free_tool_id(tool_id)


@register_workload
def loop_after_fork():
    process = multiprocessing.get_context("fork").Process(target=int)
    process.start()
    process.join()
    busy_wait(LONG_SECONDS)


@register_workload
def wait_for_subprocess():
    subprocess.run(["sleep", str(LONG_SECONDS)])


@register_workload
def wait_for_future():
    own_executor = ThreadPoolExecutor(1)
    own_executor.submit(time.sleep, LONG_SECONDS).result()


@register_workload
def wait_for_subtask():
    app.send_task("absent", queue="unconsumed").get(LONG_SECONDS, disable_sync_subtasks=False)


@register_workload
def wait_for_native_thread():
    native_sleep = gevent.monkey.get_original("time", "sleep")
    gevent.get_hub().threadpool.apply(native_sleep, [LONG_SECONDS])


@register_workload
def wait_in_asyncio():
    asyncio.run(asyncio.sleep(LONG_SECONDS))


@app.task(name="get_cpu_time")
def get_cpu_time():
    return time.process_time()


@app.task(name="compute")
def compute(seconds):
    busy_wait(seconds)
    return seconds


@app.task(name="start_shared_threads_then_clean_up")
def start_shared_threads_then_clean_up():
    """Start threads that outlive this task, and stay overdue until the neighbor has used them."""

    def serve_flush_requests():
        while True:
            is_done = flush_requests.get()
            busy_wait(SHORT_SECONDS)
            is_done.set()

    threading.Thread(target=serve_flush_requests, daemon=True).start()
    executor.submit(int).result()
    try:
        busy_wait(LONG_SECONDS)
    finally:
        cleanup_started.set()
        neighbor_finished.wait()


@app.task(name="use_shared_threads")
def use_shared_threads():
    record_event("start")
    cleanup_started.wait()
    try:
        busy_wait(SHORT_SECONDS)
        executor.submit(busy_wait, SHORT_SECONDS).result()
        flush_requests.put(is_done := threading.Event())
        return is_done.wait(LONG_SECONDS)
    finally:
        neighbor_finished.set()


@app.task(name="share_loop_with_native_thread")
def share_loop_with_native_thread():
    result = gevent.get_hub().threadpool.spawn(compute.run, SHORT_SECONDS)
    try:
        busy_wait(LONG_SECONDS)
    except SoftTimeLimitExceeded:
        return result.get()


def clean_up():
    busy_wait(SHORT_SECONDS)
    record_event("cleaned up")


class Resource:
    def __enter__(self):
        pass

    def __exit__(self, *details):
        clean_up()


class Finalized:
    def __del__(self):
        clean_up()


@contextmanager
def manage_resource():
    try:
        yield
    finally:
        clean_up()


@register_workload
def clean_up_in_finally():
    try:
        pass
    finally:
        clean_up()
    time.sleep(LONG_SECONDS)


@register_workload
def clean_up_in_exit():
    with Resource():
        pass
    time.sleep(LONG_SECONDS)


@register_workload
def clean_up_in_context_manager():
    with manage_resource():
        pass
    time.sleep(LONG_SECONDS)


@register_workload
def clean_up_in_del():
    Finalized()
    time.sleep(LONG_SECONDS)


@register_workload
def clean_up_after_interrupt():
    try:
        busy_wait(LONG_SECONDS)
    finally:
        clean_up()


# As botocore does, one function wraps any error of a request, and its caller retries.
RETRYING_CLIENT_SOURCE = """
import time
import requests

class HTTPClientError(Exception):
    pass

def send_request(url):
    try:
        return requests.get(url)
    except Exception as error:
        raise HTTPClientError(error)

def try_request(url):
    try:
        return send_request(url)
    except HTTPClientError:
        return None

def get_object(url):
    while (response := try_request(url)) is None:
        time.sleep(0.01)
    return response
"""


@register_workload
def fetch_with_retrying_client(url):
    client = {"__name__": "retrying_client"}
    exec(compile(RETRYING_CLIENT_SOURCE, "/site-packages/retrying_client.py", "exec"), client)
    deadline = time.monotonic() + LONG_SECONDS
    while time.monotonic() < deadline:
        client["get_object"](url)


@register_workload
def log_to_slow_server(host):
    """`HTTPHandler.emit` catches `Exception`, so a soft limit raised in its wait would vanish."""

    class PageHandler(logging.handlers.HTTPHandler):
        def mapLogRecord(self, record):
            return {"delay": 0.02}

    logger = logging.Logger("remote")
    logger.addHandler(PageHandler(host, "/"))
    deadline = time.monotonic() + LONG_SECONDS
    while time.monotonic() < deadline:
        logger.error("progress")


@app.task(
    name="retry_automatically", autoretry_for=[Exception], default_retry_delay=0, max_retries=1
)
def retry_automatically():
    record_event(f"attempt {current_task.request.retries}")
    busy_wait(LONG_SECONDS)


@app.task(name="handle_timeout", bind=True, acks_late=True)
def handle_timeout(self, action):
    if self.request.delivery_info.get("redelivered"):
        return "redelivered"
    try:
        time.sleep(LONG_SECONDS)
    except gevent.Timeout, SoftTimeLimitExceeded:
        if action == "reject":
            raise Reject(requeue=True) from None
        if action == "replace":
            raise self.replace(compute.s(0)) from None
        self.update_state(state="SUCCESS", meta="stored by the task")
        raise Ignore from None


class HangingHookTask(app.Task):
    def after_return(self, *details):
        try:
            time.sleep(LONG_SECONDS)
        except gevent.Timeout:
            record_event("hook interrupted")
            raise
        finally:
            record_event("hook ended")


@app.task(name="return_then_hang_in_hook", base=HangingHookTask)
def return_then_hang_in_hook():
    return "stored"


@app.task(name="wait_with_scheduled_child")
def wait_with_scheduled_child():
    child = gevent.spawn_later(600, int)
    record_event("start")
    blocker_finished.wait()
    child.kill()


@app.task(name="block_event_loop")
def block_event_loop():
    gevent.monkey.get_original("time", "sleep")(1.5)
    blocker_finished.set()
