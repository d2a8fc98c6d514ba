"""Run the uses in project/app.py against decoys."""

import json
import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest

import lab
from tests.integration.isolation.decoys import run_decoy

IN_PROCESS_USES = [
    "read_setting_names",
    "connect_to_constants",
    "parse_host_and_port",
    "use_asyncio",
    "use_sentinel",
    "open_kombu_connections",
    "construct_backends",
    "configure_app_in_task",
    "clear_cache_on_brokers_server",
    "borrow_celerys_clients",
    "refuse_amqp_client",
    "save_redbeat_entry",
]
SUBPROCESS_USES = [
    "run_python_with_own_environment",
    "run_celery_command",
    "spawn_multiprocessing_child",
    "run_python_without_site_hooks",
    "run_redis_cli",
]
_DECOY_NAMES = "broker", "failover", "backend", "amqp", "sentinel", "late", "unnamed"


def assert_isolated(directory, names, **options):
    """Assert that each use in `names` succeeds, and that no decoy is contacted."""
    shutil.copy(Path(__file__).with_name("project") / "app.py", directory)
    with ExitStack() as stack, pytest.MonkeyPatch.context() as patch:
        decoys = {name: stack.enter_context(run_decoy()) for name in _DECOY_NAMES}
        ports = {name: decoy.port for name, decoy in decoys.items()}
        decoys["socket"] = stack.enter_context(run_decoy(directory / "s"))
        patch.chdir(directory)
        patch.setenv("DECOY_PORTS", json.dumps(ports))
        patch.setenv("DECOY_SOCKET", str(directory / "s"))
        patch.setenv("QUEUE_URL", f"redis://127.0.0.1:{ports['broker']}/2")
        (outcome,) = lab.run("app.py:try_uses", args=[names], max_seconds=240, **options)
    results = outcome.result
    failures = [f"{name}: {results[name]}" for name in names if results[name] != "ok"]
    assert not failures, "\n".join(failures)
    contacted_decoys = [name for name, decoy in decoys.items() if decoy.connections]
    assert not contacted_decoys, contacted_decoys
