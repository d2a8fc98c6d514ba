"""Launch, signal, check and kill the workers of one run."""

import json
import os
import signal
from contextlib import suppress
from pathlib import Path

import psutil

from lab import files
from lab.errors import LabError, WorkerError, make_unknown_name_error
from lab.model import GREEN_POOLS, Run, WorkerRecord
from lab.runner.config import RunConfig, Worker, find_interpreter
from lab.runner.processes import process_tree
from lab.runner.processes.launch_request import RunResources, build_launch_request
from lab.runner.runtime import Runtime


class WorkerManager:
    def __init__(
        self, runtime: Runtime, config: RunConfig, resources: RunResources, run: Run
    ) -> None:
        self._runtime, self._config, self._resources, self._run = runtime, config, resources, run
        self.log_paths: dict[str, Path] = {}
        # The parent process of each worker that was launched.
        self.monitors: list[psutil.Process] = []
        self._signaled_pids: set[int] = set()

    def launch_worker(self, name: str, worker: Worker) -> None:
        """Have a fork server start the worker. It is ready some time after this returns."""
        interpreter = find_interpreter(self._config.python)
        fork_server = self._runtime.get_fork_server(interpreter, worker.patched_pool)
        new_log_path = self._resources.directory / f"{len(self.log_paths)}.log"
        log_path = self.log_paths.setdefault(name, new_log_path)
        log_path.touch()
        unpatched = worker.pool in GREEN_POOLS and not worker.patch
        self._resources.event_log.emit(
            {"kind": "worker-launched", "worker": name, "pool": worker.pool, "unpatched": unpatched}
        )
        request = build_launch_request(
            self._config,
            self._resources,
            name,
            worker,
            launch_index=len(self.monitors),
            log_path=log_path,
        )
        with fork_server.connect() as connection, connection.makefile("rb") as replies:
            try:
                connection.sendall(json.dumps(request).encode() + b"\n")
                self.monitors.append(psutil.Process(int(replies.readline())))
            except OSError, ValueError, psutil.Error:
                raise fork_server.make_start_error() from None

    def get_worker(self, name: str) -> WorkerRecord:
        """Return the latest worker that was launched under `name`."""
        for worker in reversed(self._run.workers):
            if worker.name == name:
                return worker
        raise make_unknown_name_error("worker", name, self.log_paths)

    def signal_worker(self, name: str, signum: int) -> None:
        """Send `signum` to a worker's main process, whose exit is then not an error."""
        worker = self.get_worker(name)
        if worker.exited_at is not None:
            raise LabError(f"Worker '{name}' has already exited.")
        self._signaled_pids.add(worker.pid)
        os.kill(worker.pid, signum)

    def check_workers(self) -> None:
        """Raise `WorkerError` if a worker could not start, or has exited unexpectedly."""
        for worker in self._run.workers:
            if worker.failure:
                raise WorkerError(f"The worker could not load the tasks:\n{worker.failure}")
            if worker.exited_at is None or worker.pid in self._signaled_pids:
                continue
            attempts = (attempt for attempt in self._run.attempts if attempt.worker is worker)
            was_busy = any(attempt.started_at and not attempt.closed_at for attempt in attempts)
            if worker.exit_code or was_busy or not worker.pid:
                raise WorkerError(
                    f"Worker '{worker.name}' {'died' if worker.pid else 'could not start'} "
                    f"({_describe_exit(worker.exit_code or 0)}). The end of its log:\n"
                    f"{files.read_last_lines(self.log_paths[worker.name], 8) or '(empty)'}"
                )

    def kill_workers(self) -> None:
        for monitor in self.monitors:
            with suppress(psutil.Error):
                if monitor.is_running():
                    # While suspended, it cannot exit and release an orphan that it adopted.
                    monitor.suspend()
                    process_tree.kill_descendants(monitor.pid)
                    monitor.kill()
            process_tree.kill_process_group(monitor.pid)


def _describe_exit(code: int) -> str:
    return f"killed by {signal.Signals(-code).name}" if code < 0 else f"exit status {code}"
