"""A plain `celery worker`, with no probe, on the lab's Redis: the baseline for comparisons."""

import json
import os
import shutil
import signal
import subprocess
import sys
import uuid
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from celery import Celery
from celery.backends.base import SyncBackendMixin
from celery.backends.redis import RedisBackend

from celery_timeout_agent.task_helpers import PAGES_URL_VARIABLE
from lab.polling import wait_until
from lab.runner.processes import process_tree
from lab.runner.processes.http_proxy import get_proxy_variables
from lab.runner.runtime import get_runtime
from tools.harness.servers import signal_if_orphaned

LEAN_OPTIONS = ("--without-mingle", "--without-gossip", "--without-heartbeat")
# The worker's app: the task module's own `app`, or else a new one for its shared tasks.
_APP_SOURCE = """
import importlib, json, os, celery
module = importlib.import_module(os.environ["BASELINE_MODULE"])
app = getattr(module, "app", None) or celery.Celery()
app.conf.update(json.loads(os.environ["BASELINE_CONFIG"]))
"""


class PollingBackend(SyncBackendMixin, RedisBackend):
    """An `AsyncResult` on this backend can outlive its Redis."""

    def on_task_call(self, producer: Any, task_id: str) -> None:
        pass


class BaselineWorker:
    """A context manager that runs `celery worker` on the tasks in `file`, with backend latency.

    `app` sends to it by name. Entering does not wait for the worker; `wait_until_ready` does.
    """

    def __init__(
        self,
        file: Path | str,
        pool: str,
        *,
        concurrency: int = 2,
        options: Sequence[str] = LEAN_OPTIONS,
        latency_ms: float = 2,
        python: Path | str | None = None,
        env: Mapping[str, str] | None = None,
    ) -> None:
        self.file, self.latency_ms, self.env = Path(file), latency_ms, env or {}
        self.argv = [str(python or sys.executable), "-m", "celery", "-A", "baseline_app", "worker"]
        self.argv += ["-P", pool, "-c", str(concurrency), "--loglevel=INFO", *options]

    def __enter__(self) -> Self:
        runtime = get_runtime()
        redis = runtime.get_redis_server(private=True)
        redis.check_health()
        url, options = redis.get_celery_url(), {"global_keyprefix": f"{uuid.uuid4().hex}:"}
        config = {"broker_url": url, "broker_transport_options": options}
        self.app = Celery(set_as_current=False, fixups=[], changes=dict(config))
        self.app.backend_cls = f"{__name__}:PollingBackend+{url.removeprefix('redis+')}"
        config["result_backend"] = redis.get_celery_url(self.latency_ms)
        with ExitStack() as stack:
            self.directory = runtime.get_supervisor().allocate_path()
            self.directory.mkdir()
            stack.callback(shutil.rmtree, self.directory, ignore_errors=True)
            (self.directory / "baseline_app.py").write_text(_APP_SOURCE)
            environment = {
                **os.environ,
                **get_proxy_variables(),
                "PYTHONPATH": os.pathsep.join([str(self.directory), str(self.file.parent)]),
                "BASELINE_MODULE": self.file.stem,
                "BASELINE_CONFIG": json.dumps(config),
                "TMPDIR": str(self.directory),
                PAGES_URL_VARIABLE: runtime.get_supervisor().pages_url,
                **self.env,
            }
            self.process = subprocess.Popen(
                self.argv,
                env=environment,
                cwd=self.directory,
                stdin=subprocess.DEVNULL,
                stdout=stack.enter_context((self.directory / "log").open("ab")),
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
            stack.enter_context(signal_if_orphaned(-self.process.pid, signal.SIGKILL))
            stack.callback(self.process.wait)
            stack.callback(process_tree.kill_process_group, self.process.pid)
            self._exit_stack = stack.pop_all()
        return self

    def __exit__(self, *details: object) -> None:
        self._exit_stack.close()
        self.app.close()

    @property
    def log(self) -> str:
        return (self.directory / "log").read_text(errors="replace")

    def wait_until_ready(self, timeout: float = 60) -> None:
        wait_until(lambda: " ready." in self.log or self.process.poll() is not None, timeout)
        assert " ready." in self.log, self.log
