"""However an app reads or uses its broker and backend URLs, they lead to the lab's server."""

import pytest

from tests.integration.isolation.uses import IN_PROCESS_USES, SUBPROCESS_USES, assert_isolated
from tools.harness.environments import get_interpreter


def test_uses_in_a_task(tmp_path):
    assert_isolated(tmp_path, IN_PROCESS_USES, pool="gevent")


@pytest.mark.slow
def test_uses_in_subprocesses(tmp_path):
    assert_isolated(tmp_path, SUBPROCESS_USES, pool="gevent")


@pytest.mark.slow
@pytest.mark.parametrize("pool", ["prefork", "threads", "eventlet"])
def test_uses_on_other_pools(tmp_path, pool):
    assert_isolated(tmp_path, [*IN_PROCESS_USES, "run_redis_cli"], pool=pool)


@pytest.mark.slow
def test_uses_on_the_oldest_celery(tmp_path):
    names = [name for name in IN_PROCESS_USES if name != "save_redbeat_entry"]
    python = str(get_interpreter("celery-5.2"))
    assert_isolated(tmp_path, [*names, "run_celery_command"], pool="gevent", python=python)
