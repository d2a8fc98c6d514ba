import time

import pytest

from tests.integration.runner.secured_redis import CREDENTIALS, run_secured_redis
from tools.harness.command import run_celery_lab

pytestmark = pytest.mark.slow


def test_missing_permission_is_named_within_5_seconds(tmp_path):
    with run_secured_redis(tmp_path) as server:
        server.create_user("-brpop")
        url = f"redis://{CREDENTIALS}@127.0.0.1:{server.port}"
        started_at = time.monotonic()
        process = run_celery_lab("run", "sleep", LAB_REDIS_URL=url)
        assert time.monotonic() - started_at < 5
    assert process.returncode == 2
    assert "ACL SETUSER lab +brpop" in process.stderr
