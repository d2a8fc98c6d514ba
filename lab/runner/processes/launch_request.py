"""Build the request from which a fork server starts one worker."""

import os
from pathlib import Path
from typing import NamedTuple

from celery_timeout_agent.probe.event_log import EventLog
from celery_timeout_agent.protocol import Endpoint, LaunchRequest
from celery_timeout_agent.task_helpers import PAGES_URL_VARIABLE, SCRATCH_VARIABLE
from lab.runner.config import RunConfig, Worker
from lab.runner.processes.http_proxy import get_proxy_variables
from lab.runner.services.redis_server import URL_VARIABLE

_LAB_DIRECTORY = Path(__file__).parents[2]
# The lab's functions that tasks call are library code to a learner, in a checkout too.
LIBRARY_PATHS = (
    str(_LAB_DIRECTORY / "workshop" / "services.py"),
    str(_LAB_DIRECTORY / "runner" / "page_url.py"),
)
_DEFAULT_CONCURRENCY = {"prefork": 2, "solo": 1}
_ATTEMPT_NUMBERS_PER_WORKER = 10**7


class RunResources(NamedTuple):
    """What all workers of one run share."""

    directory: Path
    scratch_directory: Path
    event_log: EventLog
    broker: Endpoint
    backend: Endpoint
    pages_url: str


def build_launch_request(
    config: RunConfig,
    resources: RunResources,
    name: str,
    worker: Worker,
    *,
    launch_index: int,
    log_path: Path,
) -> LaunchRequest:
    environment = {
        **os.environ,
        **get_proxy_variables(),
        SCRATCH_VARIABLE: str(resources.scratch_directory),
        PAGES_URL_VARIABLE: resources.pages_url,
    }
    environment.pop(URL_VARIABLE, None)
    return {
        "worker_name": name,
        "pool": worker.pool,
        # Celery's default when -P chooses the pool: another value would override `-P prefork`.
        "worker_pool_setting": "prefork" if worker.patch else worker.pool,
        "guard": worker.guard,
        "arguments": build_worker_arguments(name, worker),
        "program": config.target.program,
        "broker": resources.broker,
        "backend": resources.backend,
        "celery_config": dict(config.celery_config),
        "time_limit": config.call.time_limit,
        "routed_queues": [queue for peer in config.workers.values() for queue in peer.queues or ()],
        "first_attempt_number": launch_index * _ATTEMPT_NUMBERS_PER_WORKER,
        "event_log_path": resources.event_log.path,
        "epoch": resources.event_log.epoch,
        "run_directory": str(resources.directory),
        "log_path": str(log_path),
        "cwd": os.getcwd(),
        "environment": environment,
        "lab_directory": None if config.target.is_user_project else str(_LAB_DIRECTORY),
        "library_paths": list(LIBRARY_PATHS),
    }


def build_worker_arguments(name: str, worker: Worker) -> list[str]:
    """Return the arguments of `celery`, from `worker` on."""
    concurrency = worker.concurrency or _DEFAULT_CONCURRENCY.get(worker.pool, 8)
    arguments = ["worker", f"--hostname={name}@lab", f"--concurrency={concurrency}"]
    arguments += ["--loglevel=INFO", "--without-mingle", "--without-gossip"]
    if worker.patch:
        arguments += ["-P", worker.pool]
    if worker.queues:
        arguments.append(f"--queues={','.join(worker.queues)}")
    if not any(option.startswith("--heartbeat-interval") for option in worker.options):
        arguments.append("--without-heartbeat")
    return [*arguments, *worker.options]
