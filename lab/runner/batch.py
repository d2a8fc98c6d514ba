"""Send each of several targets to a fresh worker, and collect the outcomes."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace

from lab.errors import LabError
from lab.polling import wait_until
from lab.report import Outcome
from lab.runner.config import RunConfig
from lab.runner.controller import RunController, RunTimeoutError, start_fork_servers
from lab.runner.runtime import get_runtime
from lab.runner.targets import find_registered_name

# More workers than this, started at once, would overload one core.
MAX_CONCURRENT_RUNS = 10
MAX_SWEEP_COUNT = 100
_POLL_INTERVAL_SECONDS = 0.01

# Called with the number of completed runs and the total.
ProgressCallback = Callable[[int, int], None]


def run_batch(
    configs: Sequence[RunConfig],
    progress: ProgressCallback | None = None,
    on_start: Callable[[RunController], None] = lambda controller: None,
) -> list[Outcome]:
    """Run concurrently; but a user's project serially, because its side effects may conflict.

    `on_start` receives each run's controller before its task is sent.
    """
    for config in configs:
        start_fork_servers(get_runtime(), config)
    is_serial = any(config.target.is_user_project for config in configs)
    outcomes: list[Outcome] = []

    def report_progress(completed_count: int) -> None:
        if progress:
            progress(len(outcomes) + completed_count, len(configs))

    group_size = 1 if is_serial else MAX_CONCURRENT_RUNS
    try:
        for group in itertools.batched(configs, group_size, strict=False):
            outcomes += _run_concurrently(group, report_progress, on_start)
    except KeyboardInterrupt as interrupt:
        # IPython displays this in place of the traceback, which has only the lab's own frames.
        vars(interrupt)["_render_traceback_"] = lambda: ["KeyboardInterrupt: the run was stopped."]
        raise
    return outcomes


def plan_sweep(config: RunConfig, first: Outcome, count: int) -> Iterator[RunConfig]:
    """Yield up to `count` more runs, with limits spread over the time that `first`'s body ran."""
    if not first.body_ran:
        return
    attempt = first.main.starts[0]
    # Where a soft limit is enforced, it is the one that the task's handlers see first.
    use_soft = attempt.soft_limit and attempt.worker and "soft" in attempt.worker.enforces
    for index in range(count):
        limit = float(f"{first.body_ran * (index + 0.5) / count:.3g}")
        if not use_soft:
            yield replace(config, call=replace(config.call, time_limit=limit, soft_time_limit=None))
        elif limit < (attempt.hard_limit or math.inf):
            yield replace(config, call=replace(config.call, soft_time_limit=limit))


def _run_concurrently(
    configs: Sequence[RunConfig],
    report_progress: Callable[[int], None],
    on_start: Callable[[RunController], None],
) -> list[Outcome]:
    with ExitStack() as stack:
        controllers = [stack.enter_context(RunController(config)) for config in configs]
        # No task starts while another worker is still using the CPU to boot.
        for controller in controllers:
            on_start(controller)
            controller.wait_until_ready()
        for controller in controllers:
            _send_task(controller)
        report_progress(0)
        running = list(controllers)

        def close_completed_runs() -> bool:
            for controller in list(filter(_is_over, running)):
                running.remove(controller)
                controller.close()
                report_progress(len(controllers) - len(running))
            return not running

        wait_until(close_completed_runs, interval=_POLL_INTERVAL_SECONDS)
    return [Outcome(controller.record) for controller in controllers if controller.record]


def _send_task(controller: RunController) -> None:
    (worker,) = controller.run.workers
    target, call = controller.config.target, controller.config.call
    if target.task_name is None:
        choices = ", ".join(sorted(worker.aliases)[:20]) or "none"
        raise LabError(f"Name a task, as in {target.label}:TASK. Its tasks: {choices}.")
    name = find_registered_name(target.task_name, worker)
    task = worker.tasks[name]
    queue = task["queue"] if task["queue"] in worker.queues else worker.queues[0]
    options = {**task["options"], **call.limits}
    controller.app.send_task(name, call.args, call.kwargs, queue=queue, **options)


def _is_over(controller: RunController) -> bool:
    with suppress(RunTimeoutError):
        return controller.wait_until(controller.is_complete, 0)
    return True
