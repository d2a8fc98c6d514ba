"""An app that uses its broker and backend URLs in many ways. Every address is a decoy's."""

import asyncio
import json
import multiprocessing
import os
import socket
import subprocess
import sys
import traceback
from urllib.parse import urlsplit

import kombu
import redis
import redis.asyncio
from celery import Celery
from celery.backends.filesystem import FilesystemBackend
from celery.backends.redis import RedisBackend

PORTS = json.loads(os.environ["DECOY_PORTS"])
SOCKET_PATH = os.environ["DECOY_SOCKET"]
BROKER = f"redis://user:secret@127.0.0.1:{PORTS['broker']}/2"
FAILOVER = f"redis://127.0.0.1:{PORTS['failover']}/0"
BACKEND = f"rediss://127.0.0.1:{PORTS['backend']}/1"
AMQP = f"amqp://user:secret@127.0.0.1:{PORTS['amqp']}//"
SENTINEL = f"sentinel://127.0.0.1:{PORTS['sentinel']}"
LATE = f"redis://127.0.0.1:{PORTS['late']}/3"

app = Celery("app", broker=f"{BROKER};{FAILOVER}", backend=BACKEND)
amqp_app = Celery(broker=AMQP, backend=f"redis+socket://{SOCKET_PATH}", set_as_current=False)
sentinel_app = Celery(set_as_current=False)
sentinel_app.config_from_object({"SHOP_BROKER_URL": [SENTINEL]}, namespace="SHOP")
USES = {}


def register_use(function):
    USES[function.__name__] = function
    return function


def get_lab_client():
    return redis.from_url(app.conf.broker_url)


def check_client(client):
    """Check that `client` writes to the database that the broker's URL leads to."""
    token = os.urandom(8).hex()
    client.set("token", token)
    assert get_lab_client().get("token") == token.encode()


def check_connection(connection):
    with connection, connection.SimpleQueue("audit") as queue:
        queue.put("event")
    assert b"delivery_tag" in get_lab_client().rpop("audit")


def check_process(command, **options):
    """Check that `command` sends one message to the queue `outbox`."""
    process = subprocess.run(command, capture_output=True, text=True, **options)
    assert process.returncode == 0, process.stderr
    check_outbox()


def check_outbox():
    assert get_lab_client().llen("outbox") == 1
    get_lab_client().delete("outbox")


def send_message():
    check_client(redis.from_url(BROKER))
    app.send_task("unconsumed", queue="outbox")


@register_use
def read_setting_names():
    conf = app.conf
    broker_urls = {conf.BROKER_URL, conf["BROKER_URL"], conf.get("CELERY_BROKER_URL")}
    broker_urls |= {conf.changes["broker_url"], conf.table(censored=False)["broker_url"]}
    broker_urls |= {sentinel_app.conf.SHOP_BROKER_URL, os.environ["CELERY_BROKER_URL"]}
    broker_urls |= {sentinel_app.conf.table(censored=False)["SHOP_BROKER_URL"]}
    assert broker_urls == {conf.broker_url}, broker_urls
    assert conf.CELERY_RESULT_BACKEND == conf.changes["result_backend"] == conf.result_backend
    assert conf.get("REDIS_HOST", "not Celery's") == "not Celery's"
    for url in conf.result_backend, app.backend.url, app.connection().as_uri():
        check_client(redis.from_url(url))


@register_use
def connect_to_constants():
    for url in BROKER, FAILOVER, BACKEND, f"unix://{SOCKET_PATH}":
        check_client(redis.from_url(url))
    check_client(redis.Redis("localhost", PORTS["broker"], db=2))


@register_use
def parse_host_and_port():
    url, connection = urlsplit(app.conf.broker_url), app.connection()
    check_client(redis.Redis(url.hostname, url.port))
    check_client(redis.Redis(connection.hostname, connection.port))
    check_client(redis.Redis(app.conf.redis_host, app.conf.redis_port))
    for port in url.port, PORTS["broker"]:
        with socket.create_connection(("localhost", port), timeout=60) as client:
            client.sendall(b"PING\r\n")
            assert client.recv(16) == b"+PONG\r\n"


@register_use
def use_asyncio():
    async def read_token(url):
        client = redis.asyncio.from_url(url)
        try:
            return await client.get("token")
        finally:
            await client.connection_pool.disconnect()

    get_lab_client().set("token", "shared")
    for url in app.conf.broker_url, BACKEND, f"unix://{SOCKET_PATH}":
        assert asyncio.run(read_token(url)) == b"shared"


@register_use
def use_sentinel():
    sentinel = redis.Sentinel([("127.0.0.1", PORTS["sentinel"])])
    check_client(sentinel.master_for("main"))
    check_client(sentinel.slave_for("main"))


@register_use
def open_kombu_connections():
    check_connection(app.connection_for_write(BROKER))
    check_connection(app.connection(AMQP))
    check_connection(amqp_app.connection_for_read())
    check_connection(kombu.Connection([AMQP, FAILOVER], ssl=True))
    check_connection(kombu.Connection(SENTINEL, transport_options={"master_name": "main"}))
    assert kombu.Connection("memory://").transport.driver_type == "memory"


@register_use
def construct_backends():
    os.makedirs("results", exist_ok=True)
    for backend in (
        FilesystemBackend(app=app, url=f"file://{os.getcwd()}/results"),
        RedisBackend(app=app, host="127.0.0.1", port=PORTS["unnamed"]),
    ):
        backend.store_result("stored", type(backend).__name__, "SUCCESS")
        assert app.backend.client.delete(app.backend.get_key_for_task("stored")) == 1
    assert os.listdir("results") == []


@register_use
def configure_app_in_task():
    late_app = Celery(set_as_current=False)
    late_app.conf.finalize().result_backend = LATE
    check_client(redis.from_url(LATE))


@register_use
def clear_cache_on_brokers_server():
    get_lab_client().set("token", "kept")
    for database in 0, 1:
        cache = redis.Redis("127.0.0.1", PORTS["broker"], db=database)
        cache.set("page", "cached")
        assert (cache.keys(), cache.dbsize()) == ([b"page"], 1)
        assert cache.flushdb() and cache.get("page") is None
    assert get_lab_client().get("token") == b"kept"


@register_use
def borrow_celerys_clients():
    app.backend.client.incr("borrowed")
    with app.connection() as connection:
        connection.default_channel.client.incr("borrowed")


@register_use
def refuse_amqp_client():
    import amqp

    try:
        amqp.Connection(f"127.0.0.1:{PORTS['amqp']}").connect()
    except RuntimeError as error:
        assert "refuses an AMQP connection" in str(error)
    else:
        raise AssertionError("The client connected.")


@register_use
def save_redbeat_entry():
    from redbeat import RedBeatSchedulerEntry

    RedBeatSchedulerEntry("hourly", "unconsumed", 3600, app=app).save()
    assert get_lab_client().exists("redbeat:hourly")


@register_use
def run_python_with_own_environment():
    names = "DECOY_PORTS", "DECOY_SOCKET"
    environment = {name: os.environ[name] for name in names}
    check_process([sys.executable, "-c", "import app; app.send_message()"], env=environment)


@register_use
def run_celery_command():
    arguments = ["-A", "app:app", "-b", BROKER, "call", "unconsumed", "--queue=outbox"]
    check_process([sys.executable, "-m", "celery", *arguments])


@register_use
def spawn_multiprocessing_child():
    process = multiprocessing.get_context("spawn").Process(target=send_message)
    process.start()
    process.join()
    check_outbox()


@register_use
def run_python_without_site_hooks():
    check_process([sys.executable, "-E", "-c", SEND_SCRIPT, BROKER])


SEND_SCRIPT = "import celery, sys; celery.Celery(broker=sys.argv[1]).send_task('x', queue='outbox')"


@register_use
def run_redis_cli():
    check_process(["redis-cli", "-u", BROKER, "lpush", "outbox", "message"])
    assert os.system('redis-cli -u "$QUEUE_URL" lpush outbox message') == 0
    check_outbox()


@app.task
def try_uses(names):
    """Return "ok" or the traceback for each name."""

    outcomes = dict.fromkeys(names, "ok")
    for name in names:
        try:
            USES[name]()
        except Exception:
            outcomes[name] = traceback.format_exc()
    return outcomes
