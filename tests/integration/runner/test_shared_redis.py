"""On the server that `LAB_REDIS_URL` names, the lab touches only its own keys."""

import subprocess

import pytest
import redis

import lab
from lab.polling import wait_until
from lab.runner.runtime import get_runtime
from lab.runner.services.redis_server import find_redis_executable
from tools.harness.command import EXECUTABLE, write_files
from tools.harness.servers import reserve_port


@pytest.fixture
def shared_redis(tmp_path, monkeypatch):
    """A client of a server that has a password, and another application's queue in database 3."""
    with reserve_port() as port:
        options = ["--bind", "127.0.0.1", "--port", str(port), "--requirepass", "p@ss"]
        log_path, url = tmp_path / "redis.log", f"redis://:p%40ss@127.0.0.1:{port}/3"
        log_path.touch()
        command = [find_redis_executable(), *options, "--save", "", "--logfile", log_path]
        with subprocess.Popen(command, cwd=tmp_path) as server, redis.from_url(url) as client:
            try:
                assert wait_until(lambda: "Ready to accept" in log_path.read_text(), 60)
                client.rpush("celery", "another application's message")
                monkeypatch.setenv("LAB_REDIS_URL", url)
                yield client
            finally:
                server.kill()


def test_run_leaves_other_keys_alone_and_none_of_its_own(shared_redis):
    try:
        report = lab.run("quick", pool=["gevent", "prefork"])
        assert (shared_redis.keys(), shared_redis.llen("celery")) == ([b"celery"], 1)
    finally:
        get_runtime().get_redis_server().client.close()
        get_runtime().close()
    assert [outcome.state for outcome in report] == ["SUCCESS", "SUCCESS"]
    assert "p@ss" not in str(report.to_json()) and "p%40ss" not in str(report.to_json())
    assert list(shared_redis.info("keyspace")) == ["db3"]
    assert "cmdstat_brpop" in shared_redis.info("commandstats")


def test_keys_are_deleted_after_the_caller_is_killed(shared_redis, tmp_path):
    source = "import celery, time\n@celery.shared_task\ndef block(): time.sleep(600)"
    write_files(tmp_path, {"tasks.py": source})
    with subprocess.Popen([EXECUTABLE, "run", "tasks.py:block"], cwd=tmp_path) as caller:
        try:
            assert wait_until(lambda: shared_redis.dbsize() > 1, 60, interval=0.05)
        finally:
            caller.kill()
    assert wait_until(lambda: shared_redis.keys() == [b"celery"], 60, interval=0.05)
