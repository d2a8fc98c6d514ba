"""Tasks for the guard's live tests. Many are deliberately wrong. They must run on Python 3.11."""

import contextlib
import ctypes
import functools
import gc
import logging
import os
import queue
import re
import signal
import sys
import threading
import time
import types
from concurrent.futures import ThreadPoolExecutor

import celery
import gevent
import gevent.event
import gevent.pool
import greenlet
from app import app, busy_wait, record_event
from celery import signals
from celery.exceptions import SoftTimeLimitExceeded
from celery.worker.request import Request

LIMIT_SECONDS = 0.2  # The same as in support.py.
PAST_LIMIT_SECONDS = LIMIT_SECONDS + 0.1
ENDLESS_SECONDS = 300

BACKTRACKING_PATTERN = re.compile(r"(a+)+$")

shared_lock = threading.Lock()


@signals.worker_ready.connect
def freeze_heap(**_):
    """Keep a full garbage collection from using up a task's limit before its body starts."""
    gc.freeze()


# Recording what Celery does with a task


class RecordingRequest(Request):
    def __init__(self, *args, on_ack, **kwargs):
        def record_ack(*ack_args):
            record_event("ack", self.id)
            on_ack(*ack_args)

        super().__init__(*args, on_ack=record_ack, **kwargs)

    def on_timeout(self, soft, timeout):
        record_event("soft reported" if soft else "reporting", self.id)
        super().on_timeout(soft, timeout)
        if not soft:
            record_event("reported", self.id)


class RecordingTask(celery.Task):
    Request = RecordingRequest
    acks_late = True

    def on_success(self, retval, task_id, args, kwargs):
        record_event("on_success", task_id)

    def on_failure(self, exc, task_id, args, kwargs, einfo):
        record_event("on_failure", task_id)

    def after_return(self, status, retval, task_id, args, kwargs, einfo):
        record_event("after_return", task_id)


@signals.task_failure.connect
def record_task_failure(task_id, **_):
    record_event("task_failure", task_id)


@app.task(name="errback")
def record_errback(request, exc, traceback):
    record_event("errback", request.id)


def register_task(function, **options):
    return app.task(function, **{"name": function.__name__, "base": RecordingTask, **options})


# Workloads


def compute_fibonacci(n):
    return n if n < 2 else compute_fibonacci(n - 1) + compute_fibonacci(n - 2)


def run_empty_loop():
    while True:
        pass


null_logger = logging.Logger("null")
null_logger.addHandler(logging.FileHandler(os.devnull))


def log_forever():
    while True:
        null_logger.error("message")


def report_progress_forever():
    while True:
        celery.current_task.update_state(state="PROGRESS")


def compute_and_yield_forever():
    while True:
        busy_wait(0.05)
        gevent.sleep(0)


def block_in_c_call():
    """Hold the GIL in a C call until 0.3 s after the limit."""
    libc = ctypes.PyDLL(None)
    command = f"sleep {LIMIT_SECONDS + 0.3}".encode()
    libc.system(command)


@register_task
def run_nested_loop():
    busy_wait(ENDLESS_SECONDS)


WORKLOADS = {
    "no-op": lambda: None,
    "short sleep": lambda: time.sleep(PAST_LIMIT_SECONDS),
    "sleep": lambda: time.sleep(ENDLESS_SECONDS),
    "loop": lambda: busy_wait(ENDLESS_SECONDS),
    "empty loop": run_empty_loop,
    "recursion": lambda: compute_fibonacci(60),
    "generator": lambda: sum(n for n in range(10**12)),
    "regex": lambda: re.match(r"(a+)+$", "a" * 60 + "b"),
    "compiled regex": lambda: BACKTRACKING_PATTERN.match("a" * 60 + "b"),
    "logging": log_forever,
    "progress": report_progress_forever,
    "sleep(0)": compute_and_yield_forever,
    "nested task": run_nested_loop,
    "with_timeout": lambda: gevent.with_timeout(ENDLESS_SECONDS, busy_wait, ENDLESS_SECONDS),
    "result": lambda: app.AsyncResult("unknown-task-id").get(),
    "queue": lambda: queue.Queue().get(),
    "event": lambda: threading.Event().wait(),
    "c call": block_in_c_call,
}


@register_task
def run_workload(workload):
    try:
        record_event("start")
        WORKLOADS[workload]()
        record_event("effect")
    finally:
        record_event("end")


class CustomCallTask(RecordingTask):
    def __call__(self, *args, **kwargs):
        return super().__call__(*args, **kwargs)


class HangingAfterReturnTask(RecordingTask):
    def after_return(self, status, retval, task_id, args, kwargs, einfo):
        time.sleep(ENDLESS_SECONDS)


class HangingHookTask(RecordingTask):
    def before_start(self, task_id, args, kwargs):
        time.sleep(ENDLESS_SECONDS)


for task_name, task_options in {
    "run_with_custom_call": {"base": CustomCallTask},
    "run_after_hanging_hook": {"base": HangingHookTask},
    "run_before_hanging_hook": {"base": HangingAfterReturnTask},
    "run_with_autoretry": {"autoretry_for": (KeyError,)},
    "run_with_hard_limit": {"time_limit": LIMIT_SECONDS},
    "run_with_soft_limit": {"soft_time_limit": LIMIT_SECONDS},
    "run_with_remote_limit": {"time_limit": LIMIT_SECONDS},
    "run_without_result": {"ignore_result": True},
}.items():
    register_task(run_workload.__wrapped__, name=task_name, **task_options)


@register_task
def run_with_lock(workload):
    with shared_lock:
        run_workload.__wrapped__(workload)


@register_task
def is_lock_free():
    return not shared_lock.locked()


@register_task
def wait_for_stop_file():
    record_event("start")
    while not os.path.exists(celery.current_task.request.id):
        time.sleep(0.05)


@register_task
def describe_worker():
    return {
        "has_signal_handler": callable(signal.getsignal(signal.SIGVTALRM)),
        "calls_hooks_on_timeout": celery.VERSION >= (5, 7),
    }


# Exception handlers


@register_task
def catch_soft_limit(workload, next_workload="no-op"):
    try:
        record_event("start")
        WORKLOADS[workload]()
    except SoftTimeLimitExceeded:
        record_event("soft")
    WORKLOADS[next_workload]()


@register_task
def swallow_with_bare_except(workload, next_workload="no-op"):
    try:
        record_event("start")
        WORKLOADS[workload]()
    except:  # noqa: E722  # handler of swallow_with_bare_except
        record_event("swallowed")
    try:
        WORKLOADS[next_workload]()
    finally:
        record_event("end")


@register_task
def swallow_with_suppress(workload):
    with contextlib.suppress(BaseException):  # handler of swallow_with_suppress
        WORKLOADS[workload]()


@register_task
def swallow_with_return(workload):
    try:
        WORKLOADS[workload]()
    finally:
        return "partial"  # noqa: B012  # handler of swallow_with_return


@register_task
def replace_timeout(workload):
    try:
        WORKLOADS[workload]()
    except ValueError:
        pass
    except gevent.Timeout as timeout:  # handler of replace_timeout
        raise RuntimeError("replacement") from timeout


@register_task
def clean_up_and_reraise(workload):
    try:
        WORKLOADS[workload]()
    except gevent.Timeout:
        time.sleep(0.01)
        record_event("cleanup")
        raise


@register_task
def swallow_forever(workload):
    with shared_lock:
        while True:
            try:  # noqa: SIM105
                WORKLOADS[workload]()
            except:  # noqa: E722
                pass


@register_task
def suppress_forever(workload):
    shared_lock.acquire()
    try:
        while True:
            with contextlib.suppress(BaseException):
                WORKLOADS[workload]()
    finally:
        shared_lock.release()


# The task's own gevent.Timeout, and the time after the body


class SlowResult(dict):
    """A result whose serialization yields until `seconds` after its creation."""

    def __init__(self, seconds):
        super().__init__(stored=True)
        self.ready_at = time.monotonic() + seconds

    def items(self):
        time.sleep(max(0, self.ready_at - time.monotonic()))
        return super().items()


@register_task
def return_slow_result(seconds):
    return SlowResult(seconds)


@register_task
def raise_own_timeout():
    with gevent.Timeout(0.05):
        time.sleep(ENDLESS_SECONDS)


@register_task
def handle_own_timeout():
    with gevent.Timeout(0.05, False):
        time.sleep(ENDLESS_SECONDS)
    return "handled"


@register_task
def leak_own_timeout():
    gevent.Timeout(0.05).start()
    return SlowResult(ENDLESS_SECONDS)


# Libraries

LIBRARY_SOURCE = """
import time
import gevent

def update_state(seconds, record_event):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        pass
    record_event("consistent")

def acquire_lock(lock):
    lock.acquire()

def retry_until(is_done, function):
    while not is_done():
        try:
            function()
        except BaseException:
            pass

def start_background_loop(function):
    gevent.spawn(function).join()

def wait_for_lock_then_call(lock, function):
    with lock:
        pass
    function()
"""
parser = types.ModuleType("interruptible_parser")
exec(compile(LIBRARY_SOURCE, "/site-packages/interruptible_parser.py", "exec"), vars(parser))
library = types.ModuleType("shared_library.pool")
exec(compile(LIBRARY_SOURCE, "/site-packages/shared_library/pool.py", "exec"), vars(library))


@register_task
def call_library():
    try:
        library.update_state(PAST_LIMIT_SECONDS, record_event)
    finally:
        record_event("cleanup")
    record_event("effect")


@register_task
def wait_in_library():
    with shared_lock:
        library.acquire_lock(shared_lock)


class WorkloadHandler(logging.Handler):
    def emit(self, record):
        WORKLOADS[record.msg]()


workload_logger = logging.Logger("workload")
workload_logger.addHandler(WorkloadHandler())


@register_task
def run_in_log_handler(workload):
    workload_logger.error(workload)


@functools.cache
def get_session():
    import requests  # Most workers do not need it, and it slows their start.

    session = requests.Session()
    session.trust_env = False
    session.mount("http://", requests.adapters.HTTPAdapter(pool_maxsize=1, pool_block=True))
    return session


@register_task
def fetch_url(url):
    try:
        return get_session().get(url).text
    finally:
        record_event("end")


# Other greenlets, threads, tracers and signal handlers

limited_task_started = gevent.event.Event()


@register_task
def sleep_in_c_call():
    """Return usleep's status, for a call during which the limit of `notify_and_sleep` passes."""
    record_event("start")
    limited_task_started.wait()
    return ctypes.CDLL(None).usleep(int(PAST_LIMIT_SECONDS * 1e6))


@register_task
def notify_and_sleep():
    limited_task_started.set()
    time.sleep(ENDLESS_SECONDS)


def trace_nothing(frame, event, arg):
    return None


@register_task
def install_tracers():
    def on_switch(event, greenlets):
        previous_tracer(event, greenlets)

    previous_tracer = greenlet.settrace(on_switch)
    sys.settrace(trace_nothing)


@register_task
def remove_tracer():
    """Return whether the trace function of `install_tracers` was still installed."""
    was_installed = sys.gettrace() is trace_nothing
    sys.settrace(None)
    return was_installed


@register_task
def resist_interrupts():
    """Swallow each timeout in a library's loop, until a file with the task's id exists."""
    is_done = functools.partial(os.path.exists, celery.current_task.request.id)
    library.retry_until(is_done, WORKLOADS["sleep"])


@register_task
def call_interruptible_library():
    parser.update_state(ENDLESS_SECONDS, record_event)


@register_task
def wait_for_lock_then_sleep():
    """Get a lock in a library after the limit, and then start the shortest possible wait."""
    lock = threading.Lock()
    lock.acquire()
    gevent.spawn_later(PAST_LIMIT_SECONDS, lock.release)
    library.wait_for_lock_then_call(lock, lambda: time.sleep(0.0001))
    record_event("effect")


def run_in_executor(function):
    with ThreadPoolExecutor(1) as executor:
        executor.submit(function).result()


def run_in_thread(function):
    thread = threading.Thread(target=function)
    thread.start()
    thread.join()
    time.sleep(ENDLESS_SECONDS)


CHILD_STARTERS = {
    "spawn": lambda function: gevent.spawn(function).get(),
    "pool": lambda function: gevent.pool.Pool(2).map(lambda _: function(), range(3)),
    "executor": run_in_executor,
    "thread": run_in_thread,
    "library": library.start_background_loop,
}


@register_task
def loop_in_child(starter, seconds):
    task_id = celery.current_task.request.id

    def run_child():
        try:
            busy_wait(seconds)
            record_event("child completed", task_id)
        finally:
            record_event("child ended", task_id)

    try:
        record_event("start")
        CHILD_STARTERS[starter](run_child)
    except SoftTimeLimitExceeded:
        time.sleep(0.1)  # A second soft limit would be raised here.
        record_event("cleanup")
        raise


@register_task
def block_event_loop():
    busy_wait(1.5)


@register_task
def fork_and_compute():
    """Return the exit status of a forked process that computes past the task's soft limit."""
    pid = os.fork()
    if pid == 0:
        status = 1
        try:
            busy_wait(PAST_LIMIT_SECONDS)
            time.sleep(0.01)
            status = 0
        finally:
            os._exit(status)
    with contextlib.suppress(SoftTimeLimitExceeded):
        time.sleep(ENDLESS_SECONDS)
    return os.waitpid(pid, 0)[1]
