"""Inject a fault when the lab reads an event, and check what a run leaves behind."""

import gc
from contextlib import contextmanager
from unittest import mock

import psutil

from lab.polling import wait_until
from lab.runner.processes import process_tree
from lab.runner.recording.recorder import Recorder
from lab.runner.runtime import get_runtime


@contextmanager
def inject_at_event(kind, inject_fault):
    """Call `inject_fault(event)` once, when the first event of this `kind` has been applied."""
    apply_event, injected_events = Recorder._apply_event, []

    def apply_and_inject(recorder, event):
        apply_event(recorder, event)
        if event["kind"] == kind and not injected_events:
            injected_events.append(event)
            inject_fault(event)

    with mock.patch.object(Recorder, "_apply_event", apply_and_inject):
        yield
    assert injected_events, f"The run had no {kind} event."


def get_supervisor_process():
    return psutil.Process(get_runtime().get_supervisor().process.pid)


def find_worker_process():
    """Wait for the only worker: a child of its monitor, which is a child of a fork server."""
    supervisor = get_supervisor_process()

    def list_workers():
        monitors = [monitor for server in supervisor.children() for monitor in server.children()]
        return [worker for monitor in monitors for worker in monitor.children()]

    (worker,) = wait_until(list_workers, 60)
    return worker


def count_descriptors():
    gc.collect()
    # The pool gains a connection whenever two threads first need it at the same time.
    client = get_runtime().get_redis_server().client
    client.connection_pool.disconnect(inuse_connections=False)
    return psutil.Process().num_fds()


def assert_runs_are_cleaned_up():
    supervisor, redis = get_supervisor_process(), get_runtime().get_redis_server()

    def has_only_servers():
        return set(process_tree.find_descendants(supervisor.pid)) <= set(supervisor.children())

    assert wait_until(has_only_servers, 60)
    assert [
        path for path in get_runtime().get_supervisor().directory.iterdir() if path.is_dir()
    ] == []
    assert redis.client.keys(f"{redis.key_prefix}*") == []
