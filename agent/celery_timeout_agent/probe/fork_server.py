"""Patch and import Celery once, then fork a fresh worker for each launch request.

Run as `python fork_server.py SOCKET [POOL]`. With a POOL it patches exactly as
`celery worker -P POOL` does, so a forked worker skips that command's imports. It exits when its
standard input closes.
"""

import gc
import importlib
import importlib.util
import json
import os
import signal
import sys
import traceback

# The modules that a worker imports before its first result.
PRELOADED_MODULES = """
celery.bin.celery celery.apps.worker celery.app.amqp celery.app.builtins celery.app.control
celery.app.events celery.app.log celery.backends.redis celery.concurrency.prefork
celery.concurrency.solo celery.concurrency.thread celery.events.dispatcher celery.events.state
celery.fixups.django celery.loaders.app celery.worker.autoscale celery.worker.components
celery.worker.consumer celery.worker.strategy kombu.transport.redis billiard.popen_fork
billiard.sharedctypes billiard.synchronize billiard.heap billiard.queues encodings.idna
_lab_agent.probe.worker_monitor _lab_agent.probe.worker
"""


def load_agent() -> None:
    """Import this package as `_lab_agent`, so that it cannot shadow an installed agent."""
    probe_directory = os.path.dirname(os.path.abspath(__file__))
    script_entry = os.path.realpath(probe_directory)
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != script_entry]
    initializer = os.path.join(os.path.dirname(probe_directory), "__init__.py")
    spec = importlib.util.spec_from_file_location("_lab_agent", initializer)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)


def check_interpreter(patched_pools: list[str]) -> None:
    if sys.version_info < (3, 11):  # noqa: UP036 - the user chooses this interpreter
        sys.exit(f"{sys.executable} is older than Python 3.11, which the probe needs.")
    for module in ["celery", "redis", *patched_pools]:
        if importlib.util.find_spec(module) is None:
            name = {"celery": "Celery", "redis": "redis-py"}.get(module, module)
            command = f"{sys.executable} -m pip install {module}"
            sys.exit(f"{name} is not installed for {sys.executable}. Install it: {command}")


def preload_modules(patched_pools: list[str]) -> None:
    import celery

    if patched_pools:
        celery.maybe_patch_concurrency(["-P", *patched_pools])
    for module in PRELOADED_MODULES.split():
        importlib.import_module(module)
    if "eventlet" in patched_pools:
        # Patching creates a hub. Workers would share its epoll instance, or lose its kqueue.
        importlib.import_module("eventlet.hubs").use_hub()
        gc.collect()
    if not patched_pools and importlib.util.find_spec("cffi"):
        importlib.import_module("cffi.cparser")  # billiard imports it in each prefork child.
    # Python imports the traceback formatter on first use, which would be at a task's limit.
    try:
        raise TimeoutError
    except TimeoutError:
        traceback.format_exc()


def main() -> None:
    socket_path, *patched_pools = sys.argv[1:]
    check_interpreter(patched_pools)
    gc.disable()
    # Once tracing has been enabled, Python instruments all code that it enters. Otherwise 3.15
    # crashes at an exception in a greenlet that was suspended when the probe began to trace.
    sys.settrace(lambda *_: None)
    sys.settrace(None)
    load_agent()
    unpatched = importlib.import_module("_lab_agent.probe.unpatched")
    listener = unpatched.socket(1)  # AF_UNIX
    listener.bind(socket_path)
    listener.listen(128)
    preload_modules(patched_pools)
    # The collector never writes to frozen objects, so workers share their memory pages.
    gc.freeze()
    gc.enable()
    unpatched.signal(signal.SIGCHLD, signal.SIG_IGN)
    while sys.stdin not in unpatched.select([sys.stdin, listener], [], [])[0]:
        descriptor, _ = listener._accept()
        if unpatched.fork() == 0:
            listener.close()
            with open(descriptor, "rb") as client:
                request = json.loads(client.readline())
                unpatched.write(descriptor, b"%d\n" % os.getpid())
            sys.modules["_lab_agent.probe.worker_monitor"].fork_worker(request)
            sys.modules["_lab_agent.probe.worker"].run_worker(request)
        os.close(descriptor)


if __name__ == "__main__":
    main()
