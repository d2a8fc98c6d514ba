"""On `LAB_REDIS_URL`, whatever a task sends to the lab's URL stays under the run's key prefix."""

import socket
from urllib.parse import urlsplit

import psutil
import pytest
import redis

from lab.runner.brokers.redis import RedisNamespace
from lab.runner.runtime import get_runtime
from tests.integration.isolation.uses import IN_PROCESS_USES, SUBPROCESS_USES, assert_isolated

OTHER_KEYS = b"celery", b"outbox", b"token", b"page", b"borrowed", b"name"


@pytest.fixture(autouse=True)
def check_other_keys(shared_redis):
    """Give another application the key names that the tests use, and record what happens."""
    shared_redis.mset(dict.fromkeys(OTHER_KEYS, "theirs"))
    shared_redis.config_set("notify-keyspace-events", "EAmn")
    with shared_redis.pubsub(ignore_subscribe_messages=True) as subscriber:
        subscriber.psubscribe("*")
        subscriber.get_message(timeout=60)
        yield
        shared_redis.publish("end", "")
        touched_names = set()
        for message in subscriber.listen():
            channel = message["channel"]
            if channel == b"end":
                break
            touched_names.add(message["data"] if channel.startswith(b"__keyevent") else channel)
    assert {name for name in touched_names if not name.startswith(b"celery-lab:")} == set()
    assert sorted(shared_redis.keys()) == sorted(OTHER_KEYS)
    assert set(shared_redis.mget(OTHER_KEYS)) == {b"theirs"}
    assert list(shared_redis.info("keyspace")) == ["db0"]


@pytest.fixture
def public_url():
    runtime = get_runtime()
    namespace = RedisNamespace(runtime.get_supervisor(), runtime.get_redis_server(), "run")
    yield namespace.endpoint["public_url"]
    namespace.delete_data()


@pytest.fixture(params=[2, 3], ids=["resp2", "resp3"])
def client(public_url, request):
    with redis.from_url(public_url, protocol=request.param, socket_timeout=60) as client:
        yield client


def test_uses_in_a_task(tmp_path):
    assert_isolated(tmp_path, [*IN_PROCESS_USES, "run_celery_command"], pool="prefork")


@pytest.mark.slow
def test_uses_in_subprocesses(tmp_path):
    assert_isolated(tmp_path, SUBPROCESS_USES, pool="gevent")


def test_client_sees_only_its_own_keys_without_the_prefix(client):
    assert (client.get("name"), client.keys(), client.dbsize()) == (None, [], 0)
    large_value = b"$5\r\n" * 500_000
    client.mset({"name": large_value, "empty": ""})
    assert client.mget("name", "empty", "missing") == [large_value, b"", None]
    assert sorted(client.scan_iter()) == sorted(client.keys()) == [b"empty", b"name"]
    assert list(client.scan_iter("n*", count=1)) == [b"name"]
    client.rpush("celery", "first")
    assert list(client.brpop(["outbox", "celery"], 1)) == [b"celery", b"first"]
    assert client.pipeline().incr("token").rename("token", "page").get("page").execute()[2] == b"1"


def test_flush_deletes_only_the_runs_keys(client, public_url):
    with redis.from_url(public_url.removesuffix("0") + "5") as other_database:
        client.set("name", 0)
        other_database.set("name", 5)
        assert client.flushdb()
        assert (client.get("name"), other_database.get("name")) == (None, b"5")
        assert client.flushall()
        assert other_database.get("name") is None


def test_script_reaches_only_the_runs_keys(client):
    script = client.register_script(
        "redis.call('SET', 'name', KEYS[1]) redis.pcall('mset', ARGV[1], #ARGV, KEYS[1], 'set') "
        "redis.call('publish', 'news', '') return redis.call('keys', 'n*')"
    )
    assert script(["token"], ["page"]) == [b"name"]
    assert client.mget("name", "page", "token") == [b"token", b"1", b"set"]
    assert client.eval("#!lua\nreturn redis.call('get', 'name')", 0) == b"token"
    with client.lock("borrowed", timeout=60):
        assert client.exists("borrowed")
    with pytest.raises(redis.ResponseError, match="The lab refuses FLUSHALL"):
        client.eval("return redis.call('flushall')", 0)


def test_channels_belong_to_the_run(client):
    with client.pubsub() as subscriber:
        subscriber.psubscribe("n*")
        assert subscriber.get_message(timeout=60)["channel"] == b"n*"
        client.publish("news", "text")
        message = subscriber.get_message(timeout=60)
    assert (message["pattern"], message["channel"], message["data"]) == (b"n*", b"news", b"text")


@pytest.mark.parametrize(
    "command", ["CONFIG GET dir", "RANDOMKEY", "COPY page name DB 1", "SWAPDB 0 1", "MOVE name 1"]
)
def test_command_that_cannot_be_confined_is_refused_in_order(public_url, command):
    with redis.from_url(public_url) as client:
        pipeline = client.pipeline(transaction=False).incr("token")
        replies = pipeline.execute_command(*command.split()).incr("token").execute(False)
    assert replies[::2] == [1, 2]
    assert f"The lab refuses {command.split()[0]}, because" in str(replies[1])


@pytest.mark.parametrize("command", [b"SET name 1", b"AUTH wrong", b"CELERY-LAB wrong 0"])
def test_port_requires_the_password(public_url, command):
    url = urlsplit(public_url)
    with socket.create_connection((url.hostname, url.port), timeout=60) as connection:
        connection.sendall(command + b"\r\nPING\r\n")
        with connection.makefile("rb") as replies:
            assert [replies.readline()[:7] for _ in range(2)] == [b"-NOAUTH"] * 2


def test_port_closes_when_the_run_ends():
    runtime = get_runtime()
    namespace = RedisNamespace(runtime.get_supervisor(), runtime.get_redis_server(), "run")
    with redis.from_url(namespace.endpoint["public_url"]) as client:
        client.set("name", 1)
        namespace.delete_data()
        supervisor = psutil.Process(runtime.get_supervisor().process.pid)
        ports = {
            connection.laddr.port
            for connection in supervisor.net_connections("tcp")
            if connection.status == psutil.CONN_LISTEN
        }
    assert ports == {urlsplit(runtime.pages_url).port}


@pytest.mark.parametrize("is_script", [False, True], ids=["command", "script"])
def test_commands_with_movable_keys_stay_in_the_run(public_url, is_script):
    expected_replies = {
        "RPUSH celery b a": 2,
        "MSET weight-a 1 weight-b 2": b"OK",
        "SORT celery BY weight-* GET # GET weight-*": [b"a", b"1", b"b", b"2"],
        "SORT celery BY nosort GET na*": [None, None],
        "SORT celery ALPHA STORE outbox": 2,
        "LRANGE outbox 0 -1": [b"a", b"b"],
        "COPY weight-a name": 1,
        "ZADD token 1 a": 1,
        "ZUNIONSTORE page 1 token WEIGHTS 2": 1,
        "ZSCORE page a": b"2",
        "XADD borrowed 1-1 field value": b"1-1",
        "XREAD COUNT 1 STREAMS borrowed 0": [[b"borrowed", [[b"1-1", [b"field", b"value"]]]]],
        "SCAN 0 MATCH n* COUNT 1000": [b"0", [b"name"]],
        "DBSIZE": 8,
    }
    script_call = ["EVAL", "return redis.call(unpack(ARGV))", 0] if is_script else []
    with redis.from_url(public_url, protocol=2, socket_timeout=60) as client:
        connection = client.connection_pool.get_connection()
        for command, expected_reply in expected_replies.items():
            connection.send_command(*script_call, *command.split())
            assert connection.read_response() == expected_reply, command


def test_script_can_handle_a_refusal_from_pcall(client):
    error = client.eval("return redis.pcall('copy', 'page', 'name', 'db', 1).err", 0)
    assert b"The lab refuses COPY" in error


def test_introspection_sees_only_the_run(client):
    client.set("page", "ours")
    assert (client.memory_usage("name"), client.memory_usage("page") > 0) == (None, True)
    with client.pubsub() as subscriber:
        subscriber.subscribe("news")
        subscriber.get_message(timeout=60)
        assert client.pubsub_channels() == [b"news"]
        assert dict(client.pubsub_numsub("news", "other")) == {b"news": 1, b"other": 0}
    digest = client.script_load("return 1")
    client.script_flush()
    assert client.script_exists(digest) == [False]
