"""Correct tasks that share an HTTP client, a lock, a cache and `sys.modules`."""

import itertools
import sys
import threading
import time

import cachetools
import gevent
import httpx
from app import PROJECT_DIRECTORY, app, record_event

POOL_SIZE = 10

client = httpx.Client(limits=httpx.Limits(max_connections=POOL_SIZE), timeout=30, trust_env=False)
fetching_greenlets = set()
lock = threading.Lock()
counts = {}
cache = cachetools.TTLCache(maxsize=50, ttl=0.05)
cache_keys = itertools.count()


@app.task(name="fetch_forever")
def fetch_forever(url):
    fetching_greenlets.add(gevent.getcurrent())
    while True:
        client.get(url)


@app.task(name="wait_for_fetches")
def wait_for_fetches():
    """A task that outlives its grace is reported as failed before it ends."""
    gevent.joinall(list(fetching_greenlets))


@app.task(name="use_every_connection")
def use_every_connection(url):
    """Hold `POOL_SIZE` responses open at once. A leaked connection causes `PoolTimeout`."""
    request = client.build_request("GET", url, timeout=httpx.Timeout(30, pool=0))
    responses = [client.send(request, stream=True) for _ in range(POOL_SIZE)]
    return [response.read().decode() for response in responses]


def increment_count(key):
    lock.acquire()
    try:
        counts[key] = counts.get(key, 0) + 1
    finally:
        lock.release()


@app.task(name="count_in_except_block")
def count_in_except_block():
    try:
        return counts["absent"]
    except KeyError:
        for index in itertools.count():
            increment_count(index % 10)


@app.task(name="is_lock_held")
def is_lock_held():
    return lock.locked()


@cachetools.cached(cache, lock=threading.Lock())
def negate(number):
    return -number


@app.task(name="fill_cache_forever")
def fill_cache_forever():
    for key in cache_keys:
        negate(key)


@app.task(name="replace_cache_contents")
def replace_cache_contents():
    """Evict every entry, and then expire every entry. Return the size that remains."""
    for key in itertools.islice(cache_keys, 2 * cache.maxsize):
        assert negate(key) == -key
    cache.expire(time.monotonic() + 1)
    return cache.currsize


@app.task(name="import_pandas_then_wait")
def import_pandas_then_wait():
    sys.pycache_prefix = str(PROJECT_DIRECTORY / "empty_bytecode_cache")
    import pandas  # noqa: F401

    record_event("imported")
    time.sleep(600)


@app.task(name="sum_with_pandas")
def sum_with_pandas(numbers):
    import pandas

    return int(pandas.Series(numbers).sum())
