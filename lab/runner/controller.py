"""Control one run: start its workers, monitor it until it completes, and clean up."""

import math
import shutil
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Self

lazy from kombu.exceptions import OperationalError
lazy from redis import RedisError

from lab.errors import LabError, WorkerError
from lab.model import RunRecord
from lab.polling import wait_until
from lab.runner import brokers
from lab.runner.config import RunConfig, find_interpreter
from lab.runner.processes.launch_request import RunResources
from lab.runner.processes.process_monitor import ProcessMonitor
from lab.runner.processes.supervisor_client import make_supervisor_died_error
from lab.runner.processes.worker_manager import WorkerManager
from lab.runner.recording.recorder import Recorder
from lab.runner.recording.stack_dumps import record_stuck_stacks
from lab.runner.runtime import Runtime, get_runtime
lazy from lab.runner.celery_client import ClientApp  # Imported while the fork servers start.

WORKER_START_TIMEOUT_SECONDS = 60
_MONITOR_INTERVAL_SECONDS = 0.03
_HEALTH_CHECK_INTERVAL_SECONDS = 0.3


class RunTimeoutError(LabError):
    """The run has exceeded its `max_seconds`. What was recorded until then is kept."""


class RunCanceledError(LabError):
    """`RunController.cancel` was called. Nothing is recorded."""


def start_fork_servers(runtime: Runtime, config: RunConfig) -> None:
    patched_pools = (worker.patched_pool for worker in config.workers.values())
    runtime.start_fork_servers(find_interpreter(config.python), patched_pools)


class RunController:
    """A context manager. Entering launches the workers; leaving kills them and sets `record`."""

    def __init__(self, config: RunConfig) -> None:
        self.config = config
        self.record: RunRecord | None = None
        self._error: LabError | None = None
        self._lock = threading.RLock()
        self._stop_requested = threading.Event()
        self._monitored_at = self._health_checked_at = 0.0

    def __enter__(self) -> Self:
        runtime, config = get_runtime(), self.config
        start_fork_servers(runtime, config)
        self._supervisor = runtime.get_supervisor()
        with ExitStack() as stack:

            def add_cleanup(step: Callable[[], None]) -> None:
                stack.callback(_retry_after_keyboard_interrupt, step)

            directory = self._supervisor.allocate_path()
            self._broker = brokers.open_broker(runtime, config, directory.name)
            add_cleanup(self._broker.delete_data)
            self._backend = brokers.open_result_backend(runtime, config, directory.name)
            add_cleanup(self._backend.delete_data)
            add_cleanup(lambda: shutil.rmtree(directory, ignore_errors=True))
            self.recorder = Recorder(directory, config, self._broker.description)
            stack.callback(self.recorder.close)
            self.run, event_log = self.recorder.builder.run, self.recorder.event_log
            self._process_monitor = ProcessMonitor(self.recorder.builder, event_log)
            endpoints = self._broker.endpoint, self._backend.client_endpoint
            self.app = ClientApp(*endpoints, config.celery_config, event_log, self.check_error)
            add_cleanup(self._close_app)
            self.resources = RunResources(
                directory,
                directory / "scratch",
                event_log,
                self._broker.endpoint,
                self._backend.endpoint,
                self._supervisor.pages_url,
            )
            self.resources.scratch_directory.mkdir()
            self.workers = WorkerManager(runtime, config, self.resources, self.run)
            add_cleanup(self.workers.kill_workers)
            for name, worker in config.workers.items():
                self.workers.launch_worker(name, worker)
            for observe_run in runtime.run_observers:
                stack.enter_context(observe_run(self))
            self._thread = threading.Thread(
                target=self._poll_in_background, name="lab", daemon=True
            )
            add_cleanup(self._stop_thread)
            self._thread.start()
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, error_type: type[BaseException] | None, *details: object) -> None:
        self.close(keep_record=error_type is None or issubclass(error_type, RunTimeoutError))
        if (
            error_type
            and issubclass(error_type, Exception)
            and not issubclass(error_type, LabError)
        ):
            # If a server or a worker has died, that is the cause of the error that Celery raised.
            if not self._is_timed_out:
                self.check_error()
            self._check_servers()

    def close(self, *, keep_record: bool = True) -> None:
        """Kill the workers, and delete the run's files and data. A second call does nothing."""
        if self._stop_requested.is_set():
            return
        with self._cleanup:
            self._stop_thread()
            if keep_record:
                self.record = self._finish_record()

    def wait_until_ready(self) -> None:
        """Wait for every worker to start, and register its tasks with `app`."""
        workers = self.run.workers

        def is_ready() -> bool:
            prefork_workers = (worker for worker in workers if worker.pool == "prefork")
            has_children = all(worker.children for worker in prefork_workers)
            return has_children and all(worker.pid for worker in workers)

        if not self.wait_until(is_ready, WORKER_START_TIMEOUT_SECONDS):
            raise WorkerError(
                f"No worker was ready after {WORKER_START_TIMEOUT_SECONDS:g} s. Check that "
                "importing the tasks' module does not block."
            )
        for worker in workers:
            self.app.register_task_stubs(worker.tasks)

    def wait_until(self, condition: Callable[[], bool], timeout: float = math.inf) -> bool:
        """Apply events until `condition` is true. Raise `LabError` if the run fails first."""

        def poll_condition() -> bool:
            with self._lock:
                self._poll_events()
                self.check_error()
                return condition()

        return wait_until(poll_condition, timeout)

    def is_complete(self) -> bool:
        now = self.recorder.event_log.get_time()
        return self.recorder.completion.is_complete(now, self._deadline)

    def cancel(self) -> None:
        """From any thread, make the thread that waits on this run raise `RunCanceledError`."""
        self._error = self._error or RunCanceledError("The run was stopped.")

    def check_error(self) -> None:
        """Raise the error that ended the run, if there is one."""
        if self._error is not None:
            raise self._error

    @property
    def _deadline(self) -> float:
        sent_at = self.app.first_sent_at
        return math.inf if sent_at is None else sent_at + self.config.max_seconds

    @property
    def _is_timed_out(self) -> bool:
        return isinstance(self._error, RunTimeoutError)

    def _poll_in_background(self) -> None:
        """Enforce the run's limits while the caller's own code is running or sleeping."""
        while not self._stop_requested.wait(_MONITOR_INTERVAL_SECONDS):
            with self._lock:
                self._poll_events()

    def _stop_thread(self) -> None:
        self._stop_requested.set()
        if self._thread.is_alive():
            self._thread.join()

    def _poll_events(self) -> None:
        if self._error is not None:
            return
        try:
            self.recorder.read_events()
            self._check_run(self.recorder.event_log.get_time())
        except RunTimeoutError as error:
            self._error = error
            self._stop_recording()
        except LabError as error:
            self._error = error
            self.workers.kill_workers()

    def _check_run(self, now: float) -> None:
        if now - self._health_checked_at >= _HEALTH_CHECK_INTERVAL_SECONDS:
            self._health_checked_at = now
            if not self._supervisor.is_alive:
                raise make_supervisor_died_error()
            self._check_servers()
        try:
            self.workers.check_workers()
        except WorkerError:
            self._check_servers()  # If a server has died, that is why the worker failed.
            raise
        if now - self._monitored_at >= _MONITOR_INTERVAL_SECONDS:
            self._monitored_at = now
            self.recorder.check_size_limits(self.workers.log_paths)
            self._process_monitor.check_worker_processes()
            monitor_pids = [monitor.pid for monitor in self.workers.monitors]
            self._process_monitor.check_task_subprocesses(monitor_pids)
        if self.recorder.completion.is_timed_out(now, self._deadline):
            raise RunTimeoutError(f"The run was cut off after {self.config.max_seconds:g} s.")

    def _check_servers(self) -> None:
        self._broker.check_health()
        self._backend.check_health()

    def _stop_recording(self) -> None:
        """Record the last stacks and kill the workers. Nothing later is part of the run."""
        self.recorder.read_events()
        record_stuck_stacks(self.recorder.builder, self.resources)
        self._stopped_at = self.recorder.event_log.get_time()
        self.workers.kill_workers()
        self.recorder.read_events()

    def _finish_record(self) -> RunRecord:
        if not self._is_timed_out:
            self.check_error()
            self._stop_recording()
        results = self._backend.read_results([task.id for task in self.run.tasks])
        self.app.cached_results = results
        cut_off = str(self._error) if self._is_timed_out else None
        log_paths = self.workers.log_paths
        return self.recorder.finish_record(results, log_paths, self._stopped_at, cut_off)

    def _close_app(self) -> None:
        # `_check_servers` reports a server that is down, and this must not replace that error.
        with suppress(RedisError, OperationalError, OSError):
            self.app.close_connections()


def _retry_after_keyboard_interrupt(step: Callable[[], None]) -> None:
    """Call `step`. On `KeyboardInterrupt`, call it once more, then re-raise."""
    try:
        step()
    except KeyboardInterrupt:
        step()
        raise
