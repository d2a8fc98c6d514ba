"""The two ways to run an experiment."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from lab.errors import LabError
from lab.report import Report
from lab.runner import batch, targets
from lab.runner.config import (
    DEFAULT_LATENCY_MS,
    DEFAULT_MAX_SECONDS,
    RunConfig,
    TaskCall,
    Worker,
    resolve_worker,
)
from lab.runner.runtime import get_runtime
from lab.session import WorkerSession


def run(
    target: Any,
    *more: Any,
    pool: str | Worker | Sequence[str | Worker] = "gevent",
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    time_limit: float | None = None,
    soft_time_limit: float | None = None,
    guard: bool = False,
    sweep: int = 0,
    config: Mapping[str, Any] | None = None,
    backend_latency: float = DEFAULT_LATENCY_MS,
    max_seconds: float = DEFAULT_MAX_SECONDS,
    python: str | None = None,
    app: str | None = None,
    progress: batch.ProgressCallback | None = None,
) -> Report:
    """Run each target once on each pool, each time on a fresh worker, and report what happened.

    Cases and tasks from cells run side by side. Tasks from your own files run one at a time.
    The app's broker and backend URLs lead to the lab's Redis. A task's other side effects are real.

    Args:
        target: A task from a `%%tasks` cell, a case's name, `"tasks.py:fetch"`,
            `"package.module:fetch"`, or a task that you have imported from a file.
        *more: More targets.
        pool: gevent, prefork, threads, solo or eventlet; a `Worker`; or a list of these.
        args: The task's arguments, as JSON data.
        kwargs: Its keyword arguments.
        time_limit: A hard limit in seconds, in place of the task's own. A soft limit of the
            task's that is not below it is dropped.
        soft_time_limit: A soft limit in seconds, in place of the task's own.
        guard: Install the guard in gevent workers.
        sweep: Run this many more times, with limits spread over the task's duration. The
            side effects repeat.
        config: Celery settings that win over the app's own.
        backend_latency: Milliseconds for which each reply from the result backend is held.
        max_seconds: When to cut off a run that has not settled.
        python: The interpreter for the worker. It needs Celery and redis-py, but not the lab.
        app: The app to load first, as for `celery -A`, where the lab cannot find it.
        progress: Called with the number of runs that are done, and their total.

    Raises:
        LabError: For bad input, or if Redis or a worker dies.
    """
    if not isinstance(sweep, int) or not 0 <= sweep <= batch.MAX_SWEEP_COUNT:
        raise LabError(
            f"sweep must be a whole number up to {batch.MAX_SWEEP_COUNT}, not {sweep!r}."
        )
    pools = list(pool) if isinstance(pool, Sequence) and not isinstance(pool, str) else [pool]
    if not pools:
        raise LabError('Name at least one pool, such as pool="gevent".')
    pool_workers = [item if isinstance(item, Worker) else Worker(item) for item in pools]
    resolved_targets = [targets.resolve_target(item, app) for item in (target, *more)]
    run_configs = [
        RunConfig(
            target=resolved_target,
            workers={"worker": replace(worker, guard=guard or worker.guard)},
            call=TaskCall(args, {} if kwargs is None else kwargs, time_limit, soft_time_limit),
            celery_config=config or {},
            backend_latency_ms=backend_latency,
            max_seconds=max_seconds,
            python=python,
        )
        for resolved_target in resolved_targets
        for worker in pool_workers
    ]
    if sweep:
        print(
            f"The sweep runs each task {sweep} more times. Its side effects will repeat.",
            file=sys.stderr,
        )
    outcomes = batch.run_batch(run_configs, progress)
    if sweep:
        sweep_configs = [
            sweep_config
            for run_config, outcome in zip(run_configs, outcomes, strict=True)
            for sweep_config in batch.plan_sweep(run_config, outcome, sweep)
        ]
        outcomes += batch.run_batch(sweep_configs, progress)
    report = Report(outcomes)
    get_runtime().publish_report(report)
    return report


def workers(
    *sources: Any,
    config: Mapping[str, Any] | None = None,
    backend_latency: float = DEFAULT_LATENCY_MS,
    max_seconds: float = DEFAULT_MAX_SECONDS,
    python: str | None = None,
    **named: str | Worker,
) -> WorkerSession:
    """Return a context manager that keeps workers running while you use Celery's own API.

    ```python
    with lab.workers(fetch="gevent", parse="prefork") as live:
        chain(fetch.s(url), parse.s()).delay()
    live.timeline()
    ```

    A worker consumes the queue of its name, and a task of that name is sent there. The first
    worker also takes Celery's default queue.

    Args:
        *sources: Tasks from `%%tasks` cells, to load only their cells; or one file or case,
            whose tasks `live.task(name)` gives. By default, every cell that is still current.
        config: Celery settings that win over the app's own.
        backend_latency: Milliseconds for which each reply from the result backend is held.
        max_seconds: When to cut off the run, counted from the first task sent.
        python: The interpreter for the workers.
        **named: Each worker's name, with its pool or a `Worker`. By default one gevent worker.
    """
    named_workers = {
        name: resolve_worker(name, worker, is_first=index == 0)
        for index, (name, worker) in enumerate((named or {"worker": "gevent"}).items())
    }
    run_config = RunConfig(
        target=_resolve_sources(sources),
        workers=named_workers,
        celery_config=config or {},
        backend_latency_ms=backend_latency,
        max_seconds=max_seconds,
        python=python,
    )
    return WorkerSession(run_config)


def _resolve_sources(sources: Sequence[Any]) -> targets.Target:
    if not sources:
        provider = get_runtime().default_provider
        if provider is None:
            raise LabError(targets.NO_TASKS_MESSAGE)
        return provider.build_target([])
    if len(sources) == 1:
        return targets.resolve_target(sources[0])
    if all(isinstance(source, targets.TaskReference) for source in sources):
        return targets.resolve_references(sources)
    raise LabError("Give lab.workers() tasks from %%tasks cells, or one file.")
