"""Correct tasks that share library objects and locks, and a task that inspects those objects."""

import collections
import gc
import itertools
import logging
import random
import sys
import threading
import time
from contextlib import ExitStack

import cachetools
import gevent
import gevent.lock
import greenlet
import httpx
import psutil
import redis
import requests
import sentry_sdk
import sqlalchemy
from app import PROJECT_DIRECTORY, SETTINGS, app, busy_wait
from celery import signals
from celery.exceptions import SoftTimeLimitExceeded
from opentelemetry import trace
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from sentry_sdk.integrations.celery import CeleryIntegration
from sentry_sdk.integrations.logging import LoggingIntegration

# Fewer than the worker's concurrency, so that tasks also wait for a connection.
POOL_SIZE = 3
POOL_TIMEOUT_SECONDS = 30

counts = collections.Counter()
violations = []


class CountingTransport(sentry_sdk.Transport):
    def capture_envelope(self, envelope):
        counts["sentry envelopes"] += 1


class SpanCounter(SpanProcessor):
    def on_start(self, span, parent_context=None):
        counts["started spans"] += 1


class ViolationHandler(logging.Handler):
    def emit(self, record):
        violations.append(self.format(record))


# Without the Celery integration, which test_sentry.py covers, all tasks share one scope.
sentry_sdk.init(
    "http://key@127.0.0.1/1",
    transport=CountingTransport,
    traces_sample_rate=0.05,
    integrations=[LoggingIntegration(level=None)],
    disabled_integrations=[CeleryIntegration],
)
span_exporter = InMemorySpanExporter()
tracer_provider = TracerProvider()
tracer_provider.add_span_processor(SpanCounter())
tracer_provider.add_span_processor(
    BatchSpanProcessor(span_exporter, max_queue_size=100_000, schedule_delay_millis=50)
)
tracer = tracer_provider.get_tracer(__name__)
# OpenTelemetry logs its internal errors instead of raising them.
logging.getLogger("opentelemetry").addHandler(ViolationHandler(logging.WARNING))

httpx_client = httpx.Client(
    limits=httpx.Limits(max_connections=POOL_SIZE), timeout=POOL_TIMEOUT_SECONDS, trust_env=False
)
requests_adapter = requests.adapters.HTTPAdapter(pool_maxsize=POOL_SIZE, pool_block=True)
requests_session = requests.Session()
requests_session.trust_env = False
requests_session.mount("http://", requests_adapter)
redis_pool = redis.BlockingConnectionPool.from_url(
    SETTINGS["redis_url"], max_connections=POOL_SIZE, timeout=POOL_TIMEOUT_SECONDS
)
redis_client = redis.Redis(connection_pool=redis_pool)
engine = sqlalchemy.create_engine(
    f"sqlite:///{PROJECT_DIRECTORY / 'shared.sqlite'}",
    pool_size=POOL_SIZE,
    max_overflow=0,
    pool_timeout=POOL_TIMEOUT_SECONDS,
)
cache = cachetools.TTLCache(maxsize=50, ttl=0.05)
locks = [threading.Lock(), threading.RLock(), gevent.lock.BoundedSemaphore()]
balances = [0, 0]
shared_logger = logging.Logger("shared")
shared_logger.addHandler(logging.FileHandler(PROJECT_DIRECTORY / "shared.log"))


@signals.celeryd_init.connect
def disable_ack_emulation(**_):
    """Save two Redis transactions per message. No message is redelivered in this test."""
    app.conf.broker_transport_options["ack_emulation"] = False


@signals.after_setup_logger.connect
def omit_timeout_records(**_):
    """Formatting a stack for each timeout would take much of the test's CPU time."""
    logging.getLogger("celery.guard").disabled = True


@sqlalchemy.event.listens_for(engine, "before_cursor_execute")
def yield_during_query(*_):
    """SQLite never yields, so wait where a network driver would."""
    time.sleep(0.001)


def check_equal(actual, expected):
    if actual != expected:
        violations.append(f"Expected {expected!r}, got {actual!r}")


def use_httpx(generator, token):
    parameters = {"text": token, "delay": generator.uniform(0, 0.01)}
    check_equal(httpx_client.get(SETTINGS["http_url"], params=parameters).text, token)


def use_requests(generator, token):
    parameters = {"text": token, "delay": generator.uniform(0, 0.01)}
    check_equal(requests_session.get(SETTINGS["http_url"], params=parameters).text, token)


def use_redis(generator, token):
    check_equal(redis_client.echo(token).decode(), token)


def use_redis_pipeline(generator, token):
    replies = redis_client.pipeline().echo(token[:3]).echo(token[3:]).execute()
    check_equal(b"".join(replies).decode(), token)


def use_sqlalchemy(generator, token):
    with engine.begin() as connection:
        check_equal(connection.scalar(sqlalchemy.text("select :token"), {"token": token}), token)


def use_producer(generator, token):
    app.send_task("unregistered", queue="unconsumed", ignore_result=True)


def wait_with_lock(generator, token):
    with generator.choice(locks):
        time.sleep(0.0001)


def wait_in_spans(generator, token):
    with tracer.start_as_current_span(token), sentry_sdk.start_span(name=token):
        time.sleep(0.001)


@cachetools.cached(cache, lock=threading.Lock())
def negate(number):
    return -number


def use_cache(generator, token):
    number = generator.randrange(200)
    check_equal(negate(number), -number)


def use_logger(generator, token):
    shared_logger.error("%s %s", token, token)


def use_opentelemetry(generator, token):
    with tracer.start_as_current_span(token) as span:
        span.set_attribute("token", token)
    check_equal(trace.get_current_span(), trace.INVALID_SPAN)


def use_sentry(generator, token):
    scope = sentry_sdk.get_current_scope()
    with sentry_sdk.new_scope(), sentry_sdk.start_span(name=token):
        sentry_sdk.add_breadcrumb(message=token)
    check_equal(sentry_sdk.get_current_scope(), scope)


def transfer_balance(generator, token):
    """Change shared state in two statements, with no `finally` for the state or the lock."""
    lock = generator.choice(locks)
    if lock.acquire(False):
        balances[0] -= 1
        balances[1] += 1
        lock.release()


def compute(generator, token):
    busy_wait(generator.uniform(0, 0.0002))


WAITING_STEPS = [
    use_httpx,
    use_requests,
    use_redis,
    use_redis_pipeline,
    use_sqlalchemy,
    use_producer,
    wait_with_lock,
    wait_in_spans,
]
RUNNING_STEPS = [use_cache, use_logger, use_opentelemetry, use_sentry, transfer_balance, compute]


@app.task(name="run_healthy")
def run_healthy(seed):
    generator = random.Random(seed)
    for step in generator.sample(WAITING_STEPS + RUNNING_STEPS, 4):
        step(generator, f"healthy-{seed}")
    return seed


@app.task(name="run_until_interrupted", bind=True, throws=(SoftTimeLimitExceeded,))
def run_until_interrupted(self, seed, activity, handling):
    """Repeat steps until a limit is raised. Only the `activity` "wait" has steps that yield.

    `handling` is "raise", "return", or "continue", which goes on after the soft limit.
    """
    generator = random.Random(seed)
    steps = RUNNING_STEPS + WAITING_STEPS if activity == "wait" else RUNNING_STEPS
    while True:
        try:
            while True:
                generator.choice(steps)(generator, f"interrupted-{seed}")
        except SoftTimeLimitExceeded:
            counts[f"soft limit in {activity}"] += 1
            if handling == "raise":
                raise
            if handling == "return":
                return seed
        except gevent.Timeout as timeout:
            counts[f"hard limit in {activity}"] += 1
            check_equal(timeout.seconds, self.request.timelimit[0])
            if handling == "return":
                return seed
            raise


def count_free_httpx_connections():
    timeout = httpx.Timeout(POOL_TIMEOUT_SECONDS, pool=0)
    with ExitStack() as stack:
        for count in itertools.count():
            try:
                stack.enter_context(
                    httpx_client.stream("GET", SETTINGS["http_url"], timeout=timeout)
                )
            except httpx.PoolTimeout:
                return count


def is_lock_free(lock):
    is_acquired = lock.acquire(False)
    if is_acquired:
        lock.release()
    return is_acquired


@app.task(name="inspect_shared_state")
def inspect_shared_state():
    """Describe the shared objects. No other task may be running."""
    tracer_provider.force_flush()
    counts["exported spans"] += len(span_exporter.get_finished_spans())
    span_exporter.clear()
    sentry_sdk.flush()
    cache.expire(time.monotonic() + 1)
    pools = requests_adapter.poolmanager.pools
    (requests_pool,) = map(pools.get, pools.keys())
    return {
        "violations": violations[:5],
        "free_httpx_connections": count_free_httpx_connections(),
        "free_requests_connections": requests_pool.pool.qsize(),
        "free_redis_connections": redis_pool.pool.qsize(),
        "checked_out_sqlalchemy_connections": engine.pool.checkedout(),
        "cache_size_after_expiry": cache.currsize,
        "held_locks": sum(not is_lock_free(lock) for lock in locks),
        "total_balance": sum(balances),
        "unexported_spans": counts["started spans"] - counts["exported spans"],
    }


@app.task(name="measure_resources")
def measure_resources():
    gc.collect()
    objects = gc.get_objects()
    types = [type(item) for item in objects]
    return {
        "counts": counts,
        "greenlets": sum(issubclass(cls, greenlet.greenlet) for cls in types),
        "exceptions": sum(issubclass(cls, BaseException) for cls in types),
        "objects": len(objects),
        "allocated_blocks": sys.getallocatedblocks(),
        "file_descriptors": psutil.Process().num_fds(),
        "cpu_seconds": time.process_time(),
        "threads": psutil.Process().num_threads(),
    }
