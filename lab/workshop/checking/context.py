"""Run a learner's file on live workers, with configured services, and record what happens."""

import json
import math
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Unpack

from lab import api, files
from lab.errors import LabError
from lab.polling import wait_until
from lab.runner.config import Worker
from lab.workshop import services
from lab.workshop.checking.scenario_run import ScenarioRecord

# No correct program needs half of this.
MAX_RUN_SECONDS = 8.0
CALL_TIMEOUT_SECONDS = 2.0
# From when a worker takes a message until its receipt is in the event log.
_RECEIPT_DELAY_SECONDS = 0.1
_GEVENT_WORKER = "io"


class MissingTaskError(LabError):
    """The file does not define a task that the scenario sends."""


class CheckContext:
    """The operations with which a scenario drives one run of `file`."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._jobs: dict[str, str] = {}
        self._call_log: list[services.ServiceCall] = []
        self._wait_timed_out = False
        self._restored_message_count = 0

    @contextmanager
    def start_workers(
        self, *, prefork: bool = False, **config: Unpack[services.ServiceConfig]
    ) -> Iterator[None]:
        """Run a gevent worker, and with `prefork` a prefork worker on the queue "cpu".

        Leaving the block waits until the workers are idle, and stops them.
        """
        workers: dict[str, Any] = {_GEVENT_WORKER: "gevent"}
        if prefork:
            # Replacing a killed child can take seconds, and a scenario can kill two.
            workers["cpu"] = Worker("prefork", concurrency=3)
        with api.workers(self._file, max_seconds=MAX_RUN_SECONDS, **workers) as self._session:
            self._session.scratch(services.CALL_LOG_FILE).touch()
            self.configure_services(**config)
            yield
            self.wait_until_idle()
            self._call_log = self._read_call_log()

    def configure_services(self, **config: Unpack[services.ServiceConfig]) -> None:
        """Replace the services' whole configuration."""
        content = json.dumps({"replies": {}, "costs": {}, "cache": {}, **config}).encode()
        files.write_atomically(self._session.scratch(services.CONFIG_FILE), content)

    def send_task(self, name: str, label: str, *args: Any) -> None:
        """Send a task. `label` identifies its job, and replaces `args` on the timeline."""
        try:
            task = self._session.task(name)
        except LabError as error:
            raise MissingTaskError(str(error)) from None
        self._jobs[label] = task.apply_async(args, argsrepr=f"({label})").id

    def wait_until_idle(self) -> None:
        """Wait until no task is running or due."""
        self._session.wait()

    def wait_for_calls(self, *calls: tuple[str, str]) -> bool:
        """Wait for each `(kind, key)` in the call log. Return False after a timeout."""

        def are_calls_logged() -> bool:
            logged_calls = [(call["kind"], call["key"]) for call in self._read_call_log()]
            return all(call in logged_calls for call in calls)

        are_logged = self._wait_until(are_calls_logged, CALL_TIMEOUT_SECONDS)
        self._wait_timed_out |= not are_logged
        return are_logged

    def kill_worker(self) -> None:
        """Send SIGKILL to the gevent worker, and wait for it to exit."""
        self._session.mark("worker killed")
        self._session.signal(_GEVENT_WORKER, signal.SIGKILL)
        self._session.wait_for_exit(_GEVENT_WORKER)

    def redeliver_messages(self) -> None:
        """Restore unacknowledged messages as a visibility timeout does, and restart the worker."""
        with self._session.app.connection_for_write() as connection:
            channel = connection.default_channel
            delivery_tags = channel.client.zrange(channel.unacked_index_key, 0, -1)
            for delivery_tag in delivery_tags:
                channel.qos.restore_by_tag(delivery_tag)
            self._restored_message_count += len(delivery_tags)
            self._session.start(_GEVENT_WORKER)
            # A restored message has no event until a worker receives it, so the run looks idle.
            self._wait_until(lambda: not channel._size("celery"))
        self._session.wait(_RECEIPT_DELAY_SECONDS)

    def build_record(self, seed: int) -> ScenarioRecord:
        """Return the record, after the `start_workers` block has ended."""
        return {
            "seed": seed,
            "max_seconds": MAX_RUN_SECONDS,
            "run": self._session.report[0].record,
            "call_log": self._call_log,
            "jobs": self._jobs,
            "wait_timed_out": self._wait_timed_out,
            "restored_message_count": self._restored_message_count,
        }

    def _wait_until(self, condition: Callable[[], bool], timeout: float = math.inf) -> bool:
        def poll_condition() -> bool:
            self._session.wait(0)  # Raises if the run has failed or timed out.
            return condition()

        return wait_until(poll_condition, timeout)

    def _read_call_log(self) -> list[services.ServiceCall]:
        return services.read_call_log(self._session.scratch(services.CALL_LOG_FILE))
