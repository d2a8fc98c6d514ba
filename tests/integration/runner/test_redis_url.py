"""`LAB_REDIS_URL` with TLS and with an ACL user, on a real server."""

import json
import re
import shlex
from urllib.parse import quote

import psutil
import pytest
import redis
from celery import chord
from click.testing import CliRunner

import lab
from lab.cli.main import command_group
from lab.runner.runtime import get_runtime
from lab.runner.services.redis_server import RedisServer
from tests.integration.runner.secured_redis import (
    CREDENTIALS,
    DOCUMENTED_ACL,
    KEY_PASSWORD,
    run_secured_redis,
)

CLIENT_CERTIFICATE = f"ssl_ca_certs=ca.pem&ssl_certfile={quote('client é.pem')}"
TASKS = """
    import time

    @app.task(bind=True, acks_late=True, track_started=True)
    def retry_once(self, number):
        if not self.request.retries:
            raise self.retry(countdown=0.01)
        return number

    @app.task
    def total(numbers):
        return sum(numbers)

    @app.task(time_limit=1)
    def block():
        time.sleep(600)
"""


@pytest.fixture(scope="module")
def running_server(tmp_path_factory):
    with run_secured_redis(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture
def server(running_server, monkeypatch):
    monkeypatch.chdir(running_server.directory)  # Certificate paths are relative.
    running_server.create_user()
    yield running_server
    running_server.admin.config_set("tls-auth-clients", "no")


def get_plain_url(server, suffix=""):
    return f"redis://{CREDENTIALS}@127.0.0.1:{server.port}{suffix}"


def get_tls_url(server, host, query):
    return f"rediss://{CREDENTIALS}@{host}:{server.tls_port}/0?{query}"


def assert_usable(url):
    """Write through the latency proxy, as a worker does, and read with the lab's own client."""
    server = RedisServer(get_runtime().get_supervisor(), url)
    key = f"{server.key_prefix}key"
    with (
        server.client,
        redis.from_url(server.get_celery_url(1).replace("redis+socket", "unix")) as proxied,
    ):
        proxied.set(key, "value")
        assert server.read_keys([key]) == [b"value"]
        server.delete_keys(key)


def get_error(url):
    with pytest.raises(lab.LabError) as error_info:
        RedisServer(get_runtime().get_supervisor(), url)
    assert "hunter2" not in str(error_info.value)
    return str(error_info.value)


@pytest.mark.parametrize(
    ("host", "query"),
    [
        ("localhost", "ssl_ca_certs=ca.pem"),
        ("localhost", "ssl_ca_certs=ca.pem&ssl_cert_reqs=required"),
        ("localhost", "ssl_ca_certs=ca.pem&ssl_cert_reqs=CERT_REQUIRED"),
        ("localhost", "ssl_ca_certs=ca.pem&ssl_cert_reqs=CERT_OPTIONAL"),
        ("localhost", "ssl_ca_data={ca_data}&ssl_min_version=771&ssl_ciphers=HIGH"),
        ("localhost", "ssl_ca_certs=ca.pem&ssl_exclude_verify_flags=VERIFY_X509_STRICT"),
        ("127.0.0.1", "ssl_ca_certs=ca.pem&ssl_check_hostname=false"),
        ("127.0.0.1", "ssl_cert_reqs=none"),
        ("127.0.0.1", "ssl_cert_reqs=CERT_NONE&decode_responses=True&protocol=2"),
    ],
)
def test_tls_options_are_accepted(server, host, query):
    ca_data = quote((server.directory / "ca.pem").read_text(), safe="")
    assert_usable(get_tls_url(server, host, query.format(ca_data=ca_data)))


def test_client_certificate_is_presented(server):
    server.admin.config_set("tls-auth-clients", "yes")
    for key in "client.key", f"encrypted.key&ssl_password={KEY_PASSWORD}":
        url = get_tls_url(server, "localhost", f"{CLIENT_CERTIFICATE}&ssl_keyfile={key}")
        assert_usable(url.replace("rediss:", "REDISS:"))
    assert "LAB_REDIS_URL" in get_error(get_tls_url(server, "localhost", "ssl_ca_certs=ca.pem"))


@pytest.mark.parametrize(
    ("host", "query", "expected_message"),
    [
        ("localhost", "", "failed the TLS handshake: .*certificate verify failed"),
        ("127.0.0.1", "ssl_ca_certs=ca.pem", "failed the TLS handshake: .*mismatch"),
        ("localhost", "ssl_cert_reqs=maybe", "redis-py rejects: .*maybe"),
        ("localhost", "ssl_ca_certs=absent.pem", "ssl_ca_certs to .*absent.pem, which is missing"),
        ("localhost", "ssl_ca_certs=redis.log", "must be PEM"),
        ("localhost", f"{CLIENT_CERTIFICATE}&ssl_keyfile=encrypted.key", "needs ssl_password"),
        ("localhost", "ssl_min_version=new", "Invalid value for 'ssl_min_version'"),
    ],
)
def test_tls_error_is_named(server, host, query, expected_message):
    assert re.search(expected_message, get_error(get_tls_url(server, host, query)))


def test_tls_options_without_tls_are_refused(server):
    assert "must start with rediss://" in get_error(get_plain_url(server, "?ssl_cert_reqs=none"))


@pytest.mark.parametrize(
    "password", ["hunter2/x", "1/hunter2", "1#hunter2", "1?hunter2", "[hunter2"]
)
def test_unquoted_password_is_refused_and_not_shown(server, password):
    assert "Percent-encode" in get_error(f"redis://:{password}@127.0.0.1:{server.port}")


def test_wrong_password_is_named(server):
    error = get_error(f"redis://lab:hunter2@127.0.0.1:{server.port}")
    assert "rejected the username or password" in error


def test_user_without_a_password_is_authenticated(server):
    server.create_user("nopass")
    assert_usable(f"redis://lab@127.0.0.1:{server.port}")


def test_another_database_needs_select(server):
    assert "select" in get_error(get_plain_url(server, "/3"))
    server.create_user("+select")
    assert_usable(get_plain_url(server, "/3"))


def test_each_documented_rule_is_named_when_it_is_missing(server):
    commands = [rule for rule in DOCUMENTED_ACL if rule.startswith("+")]
    cases = [([rule.replace("+", "-")], rule) for rule in commands]
    cases += [
        (["resetkeys", "~other:*"], "~celery-lab:*"),
        (["resetkeys", "%R~celery-lab:*"], "~celery-lab:*"),
        (["resetchannels"], "allchannels"),
        (["resetchannels", "&celery-lab:*"], "allchannels"),
    ]
    for revocations, expected_rule in cases:
        server.create_user(*revocations)
        command = shlex.split(get_error(get_plain_url(server)).partition("Grant them with: ")[2])
        assert command == ["ACL", "SETUSER", "lab", expected_rule]
        assert server.admin.keys() == []


def test_documented_acl_runs_celery_over_tls(server, define_tasks, monkeypatch):
    monkeypatch.setenv("LAB_REDIS_URL", get_tls_url(server, "localhost", "ssl_ca_certs=ca.pem"))
    retry_once, total, block = define_tasks(TASKS)
    server.admin.acl_log_reset()
    with lab.workers(first="gevent", second="prefork") as session:
        assert len(session.control.ping(limit=2, timeout=60)) == 2
        result = chord(retry_once.s(number) for number in (1, 2))(total.s())
        block.delay()
        assert "hunter2" not in str(psutil.Process(session.pid("first")).environ())
    assert result.get() == 3
    assert sorted(task.state for task in session.report.tasks) == ["FAILURE", *["SUCCESS"] * 3]
    assert session.report.environment["server"].split()[1][0].isdigit()
    # redis-py sends CLIENT subcommands as it connects, and ignores their errors.
    denials = {entry["object"] for entry in server.admin.acl_log(1000)}
    assert {name for name in denials if not name.startswith("client")} == set()
    assert "hunter2" not in json.dumps(session.report.to_json())
    assert server.admin.keys() == []


def test_permission_that_is_revoked_during_a_run_ends_it(server, define_tasks, monkeypatch):
    monkeypatch.setenv("LAB_REDIS_URL", get_plain_url(server))
    _, total, _ = define_tasks(TASKS)
    with pytest.raises(lab.LabError, match=r"ACL SETUSER lab \+brpop"), lab.workers(worker="solo"):
        server.create_user("-brpop")
        total.apply_async([[1]], queue="unserved").get(timeout=60)


def test_doctor_names_all_missing_permissions(server, monkeypatch):
    server.create_user("-setex", "-publish")
    monkeypatch.setenv("LAB_REDIS_URL", get_plain_url(server, "/0"))
    result = CliRunner().invoke(command_group, ["doctor"])
    assert result.exit_code == 2
    assert re.search(r"FAILED  Redis: .* ACL SETUSER lab \+setex \+publish\n", result.output)
