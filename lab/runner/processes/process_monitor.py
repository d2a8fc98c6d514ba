"""Monitor, from the outside, the processes that cannot report their own exit."""

import os
from contextlib import suppress

import psutil

from celery_timeout_agent.probe.event_log import EventLog
from lab.errors import LabError, WorkerError
from lab.model import Child, RunBuilder
from lab.runner.processes import process_tree

MEMORY_VARIABLE = "LAB_MAX_MEMORY_MB"
_DEFAULT_MAX_MEMORY_MB = 2048
# `os.system` and `os.fork` are recorded before the call, so the process appears slightly later.
_SPAWN_TIMEOUT_SECONDS = 0.1
_SCAN_INTERVAL_SECONDS = 0.25


def read_memory_limit_mb() -> int:
    text = os.environ.get(MEMORY_VARIABLE) or str(_DEFAULT_MAX_MEMORY_MB)
    if not text.isdecimal():
        raise LabError(f"{MEMORY_VARIABLE} must be a whole number of megabytes, not '{text}'.")
    return int(text)


class ProcessMonitor:
    def __init__(self, builder: RunBuilder, event_log: EventLog) -> None:
        self._builder, self._event_log = builder, event_log
        self._max_memory_mb = read_memory_limit_mb()
        self._known_child_count = 0
        self._scanned_at = 0.0
        # For each subprocess that has not ended: when it or a descendant was last seen alive.
        self._last_seen_times: dict[Child, float] = {}
        self._children_by_pid: dict[int, Child] = {}
        self._exited_pids: set[int] = set()

    def check_worker_processes(self) -> None:
        """Record pool processes that have exited. Raise `WorkerError` past the memory limit."""
        for pid, process in self._builder.processes_by_pid.items():
            if process.ended_at is not None or pid in self._exited_pids:
                continue
            try:
                resident_bytes = psutil.Process(pid).memory_info().rss
            except psutil.Error:
                resident_bytes = 0
            if not resident_bytes and not process_tree.is_alive(pid):
                self._exited_pids.add(pid)
                self._event_log.emit({"kind": "process-ended", "pid": pid, "killed": False})
            elif resident_bytes > self._max_memory_mb * 2**20:
                raise WorkerError(
                    f"A worker process grew past {self._max_memory_mb} MB, so the lab stopped it. "
                    f"Set {MEMORY_VARIABLE} if the task needs more."
                )

    def check_task_subprocesses(self, monitor_pids: list[int]) -> None:
        """Record the end of each task's subprocess, once it and its descendants have exited."""
        self._track_new_subprocesses()
        if not self._last_seen_times:
            return
        now = self._event_log.get_time()
        running_children = self._find_running_children(monitor_pids, now)
        for child, seen_at in list(self._last_seen_times.items()):
            if child in running_children:
                self._last_seen_times[child] = now
            elif child.pid or now - child.started_at > _SPAWN_TIMEOUT_SECONDS:
                del self._last_seen_times[child]
                self._event_log.emit({"kind": "child-ended", "child": child.key, "t": seen_at})

    def _track_new_subprocesses(self) -> None:
        children = self._builder.children_by_key
        if len(children) > self._known_child_count:
            for child in list(children.values())[self._known_child_count :]:
                if child.kind == "subprocess":
                    self._last_seen_times[child] = child.started_at
            self._known_child_count = len(children)

    def _find_running_children(self, monitor_pids: list[int], now: float) -> set[Child | None]:
        direct = {child.pid: child for child in self._last_seen_times if child.pid}
        self._children_by_pid = {
            pid: child
            for pid, child in (self._children_by_pid | direct).items()
            if self._is_task_subprocess(pid)
        }
        running: set[Child | None] = set(self._children_by_pid.values())
        # A scan reads every process on the machine, so it is rate-limited.
        is_scan_due = now - self._scanned_at > _SCAN_INTERVAL_SECONDS
        if is_scan_due or not running.issuperset(self._last_seen_times):
            self._scanned_at = now
            running.update(
                self._find_owning_child(process)
                for pid in monitor_pids
                for process in process_tree.find_descendants(pid)
                if self._is_task_subprocess(process.pid)
            )
        return running

    def _is_task_subprocess(self, pid: int) -> bool:
        return pid not in self._builder.processes_by_pid and process_tree.is_alive(pid)

    def _find_owning_child(self, process: psutil.Process) -> Child | None:
        owners = self._children_by_pid
        with suppress(psutil.Error):
            if process.pid not in owners and _is_resource_tracker(process):
                return None
            # The parent is checked on every scan, because a process can be found before the
            # event that announces its parent has been read.
            if (parent_pid := process.ppid()) in owners:
                owners[process.pid] = owners[parent_pid]
            elif process.pid not in owners:
                # An orphan whose parent was never seen most likely belongs to the latest child.
                owners[process.pid] = next(reversed(self._last_seen_times))
        return owners.get(process.pid)


def _is_resource_tracker(process: psutil.Process) -> bool:
    """Return whether `process` is multiprocessing's helper, which lives as long as the worker."""
    return "resource_tracker" in " ".join(process.cmdline())
