"""What each pool does to a task that overruns its hard or its soft limit."""

from lab.model import Task
from lab.session import WorkerSession
from tools.measurements import markdown, store, workers, workloads

TIMING = workloads.Timing(limit=0.3, work=1.5)
WORKLOADS_BY_OPTION = {
    "time_limit": list(workloads.TITLES),
    "soft_time_limit": ["wait", "compute", "c_call", "except_exception"],
}
_WORKER_NAMES = (*workers.POOLS, "guard")
_METHOD = (
    f"A {TIMING.limit} s limit and {TIMING.work} s of work, one task at a time on each worker, "
    f"with {workers.BACKEND_LATENCY_MS} ms of latency to the result backend. The C call is SQLite "
    f"waiting for a lock. Late means over {TIMING.late_after} s after the limit."
)


def measure(expected: store.Rows | None = None) -> store.Result:
    row_names = [
        f"{option} {name}" for option, names in WORKLOADS_BY_OPTION.items() for name in names
    ]
    sent_tasks = []
    with workers.create_session(*_WORKER_NAMES) as session:
        for row_name in row_names:
            for worker in _WORKER_NAMES:
                timing = TIMING
                if expected:
                    outcome, _ = parse_cell(expected[row_name][worker])
                    timing = workloads.LOAD_TOLERANT_TIMINGS[outcome]
                task_id = send_workload(session, row_name, worker, timing)
                sent_tasks.append((row_name, worker, timing, task_id))
            session.wait()
    rows: store.Rows = {row_name: {} for row_name in row_names}
    for row_name, worker, timing, task_id in sent_tasks:
        rows[row_name][worker] = _describe_task(session.report.task(task_id), timing)
    return store.build_result(rows, "Celery", "gevent", "eventlet")


def send_workload(
    session: WorkerSession, row_name: str, worker: str, timing: workloads.Timing
) -> str:
    """Send the task of a row, such as `time_limit compute`, to `worker`. Return its id."""
    option, workload = row_name.split()
    signature = session.task("run_workload").s(workload, timing.work)
    return str(signature.apply_async(queue=worker, **{option: timing.limit}).id)


def _describe_task(task: Task, timing: workloads.Timing) -> str:
    if task.body_ran is None:
        return f"never started, {task.state}"
    return f"{workloads.classify_outcome(task.finished, task.body_ran, timing)}, {task.state}"


def parse_cell(cell: str) -> tuple[str, str]:
    """Split a stored cell, such as `ran on, SUCCESS`, into its outcome and its task state."""
    outcome, state = cell.split(", ")
    return outcome, state


def _format_cell(cell: str) -> str:
    outcome, state = parse_cell(cell)
    return f"{markdown.format_outcome(outcome)}<br><small>{state}</small>"


def _render_table(option: str, headings: dict[str, str]) -> str:
    rows = store.load_rows("limits")
    return markdown.format_table(
        [f"Under `{option}`, a task that…", *headings.values()],
        (
            [
                workloads.TITLES[name],
                *(_format_cell(rows[f"{option} {name}"][worker]) for worker in headings),
            ]
            for name in WORKLOADS_BY_OPTION[option]
        ),
    )


def _render_tables(headings: dict[str, str]) -> str:
    """Return a table for each limit. `headings` maps a worker's name to its column heading."""
    tables = "\n\n".join(_render_table(option, headings) for option in WORKLOADS_BY_OPTION)
    return tables + markdown.format_caption("limits", _METHOD)


def render_pool_tables() -> str:
    return _render_tables({pool: pool for pool in workers.POOLS})


def render_guard_tables() -> str:
    return _render_tables({"gevent": "gevent", "guard": "gevent + guard", "prefork": "prefork"})
