"""Turn a forked process into `celery worker`, with the probe installed."""

import importlib
import multiprocessing
import os
import sys
import traceback
import types
import warnings
from typing import Any

from celery import signals
from celery.bin.celery import celery as celery_command
from celery.exceptions import SecurityWarning

from ..protocol import LaunchRequest
from . import isolation, sampler, stacks, task_loader, worker_metadata
from .event_log import event_log
from .instrumentation import children, guard, lifecycle, prefork, redis_transport, task_body
from .instrumentation.event_loop import loop_tracker
from .isolation import discovery, transports
from .isolation.redirects import redirects


def run_worker(request: LaunchRequest) -> None:
    name, pool = request["worker_name"], request["pool"]
    _apply_client_environment(request)
    isolation.install(request)
    _install_probe(request)
    try:
        with discovery.discover_servers_on_demand(request):
            app, namespace = _load_tasks(request)
        _configure_app(app, request)
    except BaseException as error:
        event_log.emit({"kind": "worker-failed", "worker": name, "message": _format_error(error)})
        os._exit(1)

    @signals.worker_ready.connect(weak=False)
    def on_ready(sender: Any, **_: Any) -> None:
        if pool != "prefork":
            sampler.start_sampler()
        event_log.emit(worker_metadata.build_ready_event(name, pool, sender, namespace))

    app_module = sys.modules["_lab_app"] = types.ModuleType("_lab_app")
    vars(app_module)["app"] = app
    sys.argv = ["celery", "--quiet", "--no-color", "-A", "_lab_app:app", *request["arguments"]]
    celery_command(sys.argv[1:], prog_name="celery")


def run_discovery(request: LaunchRequest, report_path: str) -> None:
    """Import the tasks only to learn their brokers and backends, as `discovery` asks."""
    if request["lab_directory"]:
        task_loader.install_lab_module(request["lab_directory"])
    discovery.write_report(lambda: _load_tasks(request), report_path)
    os._exit(0)  # The import may have started threads.


def _load_tasks(request: LaunchRequest) -> tuple[Any, task_loader.Namespace]:
    app, namespace = task_loader.load_program(request["program"])
    if request["guard"] and not getattr(app, "time_limit_guard", False):
        importlib.import_module("..guard", __package__).install(app)
    app.loader.import_default_modules()
    return app, namespace


def _apply_client_environment(request: LaunchRequest) -> None:
    """Use the client's current directory and variables, not those of the fork server."""
    os.environ.clear()
    os.environ.update(request["environment"], C_FORCE_ROOT="1")
    os.chdir(request["cwd"])
    python_path = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    sys.path[:0] = [request["cwd"], *python_path]
    importlib.invalidate_caches()
    warnings.simplefilter("ignore", SecurityWarning)
    # billiard removes its temporary directory at exit, which a killed worker never reaches.
    multiprocessing.current_process()._config["tempdir"] = request["run_directory"]  # type: ignore[attr-defined]
    if request["lab_directory"]:
        task_loader.install_lab_module(request["lab_directory"])


def _install_probe(request: LaunchRequest) -> None:
    stacks.library_paths += tuple(request["library_paths"])
    lifecycle.install(request["worker_name"], request["first_attempt_number"])
    redis_transport.install(request["worker_name"])
    task_body.install()
    children.install()
    prefork.register_stack_dump(stacks.DUMP_SIGNAL, request["run_directory"])
    if request["pool"] == "prefork":
        prefork.install(request["worker_name"], request["run_directory"])
    elif request["pool"] in ("gevent", "eventlet"):
        loop_tracker.install(request["pool"])


def _configure_app(app: Any, request: LaunchRequest) -> None:
    if request["pool"] == "gevent":
        guard.install(app)
    for task in app.tasks.values():
        transports.remove_task_backend(task)
    if request["time_limit"]:
        _drop_late_soft_limits(app, request["time_limit"])
    if request["routed_queues"]:
        _route_by_task_name(app, request["routed_queues"])


def _drop_late_soft_limits(app: Any, hard_limit: float) -> None:
    """Prefork starts the hard timer only after the soft one, which would delay `hard_limit`."""
    for task in app.tasks.values():
        if (task.soft_time_limit or 0) >= hard_limit:
            task.soft_time_limit = None
    if (app.conf.task_soft_time_limit or 0) >= hard_limit:
        redirects.overrides["task_soft_time_limit"] = None


def _route_by_task_name(app: Any, queues: list[str]) -> None:
    """Route each task that has no route of its own to the queue of its name, if there is one."""
    short_names = {name: name.rpartition(".")[2] for name in app.tasks}
    routes = {name: {"queue": queue} for name, queue in short_names.items() if queue in queues}
    app_routes = app.conf.task_routes or []
    routers = app_routes if isinstance(app_routes, list | tuple) else [app_routes]
    redirects.overrides["task_routes"] = [*routers, routes]


def _format_error(error: BaseException) -> str:
    """Format `error` with the last three frames of the user's own code."""
    frames = traceback.extract_tb(error.__traceback__)
    application_frames = [frame for frame in frames if not stacks.is_library(frame.filename)]
    lines = traceback.format_list(application_frames[-3:]) + traceback.format_exception_only(error)
    return "".join(lines).rstrip()[-2000:]
