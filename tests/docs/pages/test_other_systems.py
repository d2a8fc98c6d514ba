"""What the page says of other systems, beyond its table."""

import asyncio
import inspect
import subprocess
import sys
import time
from contextlib import suppress

import rq
import rq.defaults
import rq.timeouts
import trio
from dramatiq.middleware import TimeLimit, TimeLimitExceeded

from lab.runner.runtime import get_runtime
from tools.measurements import systems

DRAMATIQ_RETRY_SCRIPT = """
import sys, threading, time, uuid
import dramatiq
from dramatiq.brokers.redis import RedisBroker
from dramatiq.middleware import CurrentMessage, Retries, TimeLimit

middleware = [TimeLimit(interval=10), Retries(), CurrentMessage()]
broker = RedisBroker(url=sys.argv[1], namespace=uuid.uuid4().hex, middleware=middleware)
retried = threading.Event()

@dramatiq.actor(broker=broker, time_limit=1000, max_retries=1, min_backoff=1, max_backoff=1)
def time_out_once():
    options = CurrentMessage.get_current_message().options
    while not options.get("retries"):
        time.sleep(0.01)
    print(options["retries"], options["traceback"].splitlines()[-1])
    retried.set()

broker.emit_after("process_boot")
time_out_once.send()
worker = dramatiq.Worker(broker, worker_threads=1, worker_timeout=20)
worker.start()
retried.wait(60)
worker.stop()
"""


def test_the_page_agrees_with_its_table():
    outcomes = systems.load_outcomes()
    assert outcomes["asyncio"] == outcomes["Dramatiq, gevent"] == outcomes["Celery, gevent"]
    assert outcomes["Dramatiq, threads"] == ["late", "stopped", "stopped", "ran on"]
    assert outcomes["RQ"] == ["stopped", "stopped", "ran on", "ran on"]
    assert outcomes["Trio"] == ["stopped", "ran on", "stopped", "stopped"]


def test_dramatiq_defaults_and_exception_class():
    defaults = inspect.signature(TimeLimit).parameters
    assert (defaults["time_limit"].default, defaults["interval"].default) == (600_000, 1000)
    assert not issubclass(TimeLimitExceeded, Exception)


def test_dramatiq_retries_a_message_that_timed_out():
    redis = get_runtime().get_redis_server(private=True)
    redis.check_health()
    command = [sys.executable, "-c", DRAMATIQ_RETRY_SCRIPT, redis.url]
    process = subprocess.run(command, capture_output=True, text=True, timeout=120)
    expected = ["1", "dramatiq.middleware.time_limit.TimeLimitExceeded"]
    assert process.stdout.split() == expected, process.stderr


def test_rq_defaults_exception_class_and_kill_delay():
    assert rq.Queue.DEFAULT_TIMEOUT == 180
    assert rq.Worker.death_penalty_class is rq.timeouts.UnixSignalDeathPenalty
    assert issubclass(rq.timeouts.JobTimeoutException, Exception)
    assert rq.defaults.DEFAULT_JOB_MONITORING_INTERVAL == 30
    # The kill comes over 60 s after the timeout, so this checks the source instead.
    monitor_source = inspect.getsource(rq.Worker.monitor_work_horse)
    assert "kill_horse()" in monitor_source.partition("job.timeout + 60")[2]


def test_asyncio_raises_no_timeout_error_if_the_body_blocks_or_swallows_the_cancellation():
    async def main():
        async with asyncio.timeout(0.01) as blocked:
            time.sleep(0.03)
        async with asyncio.timeout(0.01) as swallowed:
            with suppress(BaseException):
                await asyncio.sleep(60)
            await asyncio.sleep(0.03)
        return blocked.expired(), swallowed.expired()

    assert asyncio.run(main()) == (False, True)


def test_trio_cancels_every_wait_and_cleanup_too_unless_it_is_shielded():
    events = []

    async def sleep_and_record(label, seconds):
        try:
            await trio.sleep(seconds)
            events.append(label)
        except trio.Cancelled:
            events.append("cancelled")

    async def main():
        with trio.move_on_after(0.01):
            try:
                for _ in range(100):
                    await sleep_and_record("slept", 60)
            finally:
                await sleep_and_record("cleanup", 0.01)
                with trio.CancelScope(shield=True):
                    await sleep_and_record("shielded cleanup", 0.01)

    trio.run(main)
    assert events == ["cancelled"] * 101 + ["shielded cleanup"]
