import pytest
import redis

from lab.runner.runtime import get_runtime
from lab.runner.services.redis_server import find_redis_executable
from tests.integration.isolation.decoys import run_decoy
from tools.harness.servers import run_server


@pytest.fixture
def decoy():
    """Stands in for the user's broker. The test fails if anything connects to it."""
    with run_decoy() as server:
        server.url = f"redis://127.0.0.1:{server.port}"
        yield server
    assert server.connections == []


@pytest.fixture(scope="module")
def other_redis(tmp_path_factory):
    """A client of a Redis server that the lab did not start. Its `url` is that server's."""
    directory = tmp_path_factory.mktemp("redis")
    command = [find_redis_executable(), "--port", "0", "--unixsocket", directory / "s"]
    with run_server([*command, "--save", ""], directory / "log", cwd=directory) as server:
        server.wait_for_log("(?i)ready to accept")
        with redis.from_url(f"unix://{directory}/s") as client:
            client.url = f"unix://{directory}/s"
            yield client


@pytest.fixture(scope="module")
def shared_redis(other_redis):
    """`other_redis`, as the server that `LAB_REDIS_URL` names."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LAB_REDIS_URL", other_redis.url)
        yield other_redis
        get_runtime().get_redis_server().client.close()
        get_runtime().close()
