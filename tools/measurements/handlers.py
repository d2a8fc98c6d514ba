"""Which exception each event raises inside a task, and which handlers catch it."""

from lab.errors import LabError
from lab.model import Task
from lab.polling import wait_until
from lab.session import WorkerSession
from tools.measurements import markdown, store, workers
from tools.measurements.except_clauses import CLAUSES
from tools.measurements.workloads import LOAD_TOLERANT_TIMINGS

_LIMIT_SECONDS, _WORK_SECONDS = 1, 3
_EVENTS = {"hard": "Hard limit", "soft": "Soft limit", "revoke": "Revoke", "retry": "`retry()`"}
_LIMIT_OPTIONS = {"hard": "time_limit", "soft": "soft_time_limit"}
# One pool for each exception. A test checks that the other pools that raise it have the same row.
_COLUMNS = {
    ("hard", "gevent"): "Hard limit, gevent",
    ("hard", "prefork"): "Hard limit or revoke, prefork",
    ("soft", "prefork"): "Soft limit, prefork",
    ("revoke", "gevent"): "Revoke, gevent or eventlet",
    ("retry", "prefork"): "`retry()`, any pool",
}


def measure(expected: store.Rows | None = None) -> store.Result:
    config = {"imports": ["tools.measurements.deferred_sigkill"]} if expected else {}
    task_ids: dict[str, dict[str, str]] = {event: {} for event in _EVENTS}
    with workers.create_session(*workers.POOLS, config=config) as session:
        for event in _EVENTS:
            for pool in workers.POOLS:
                seconds: float = _WORK_SECONDS
                if expected:
                    outcome = "stopped" if expected[event][pool]["raised"] else "ran on"
                    seconds = LOAD_TOLERANT_TIMINGS[outcome].work
                task_ids[event][pool] = _trigger_event(session, event, pool, seconds)
    rows = {
        event: {pool: _describe_task(session.report.task(task_id)) for pool, task_id in ids.items()}
        for event, ids in task_ids.items()
    }
    return store.build_result(rows, "Celery", "gevent", "eventlet")


def _trigger_event(session: WorkerSession, event: str, pool: str, work_seconds: float) -> str:
    """Send a task to `pool` in which `event` occurs, and return the task's id."""
    if event == "retry":
        return str(session.task("retry_in_handlers").apply_async(queue=pool).id)
    options = {_LIMIT_OPTIONS[event]: _LIMIT_SECONDS} if event in _LIMIT_OPTIONS else {}
    result = session.task("sleep_in_handlers").apply_async([work_seconds], queue=pool, **options)
    if event == "revoke":
        if not wait_until(session.scratch(result.id).exists, 60):
            raise LabError(f"The task to revoke did not start on {pool} within 60 s.")
        session.control.revoke(result.id, terminate=True, destination=[f"{pool}@lab"])
    return str(result.id)


def _describe_task(task: Task) -> dict[str, object]:
    return {"raised": task.starts[0].exception, "ran": task.effects}


def render_raised_table() -> str:
    rows = store.load_rows("handlers")

    def format_cell(pool: str, event: str) -> str:
        exception_name = rows[event][pool]["raised"]
        return f"`{exception_name}`" if exception_name else "nothing"

    return markdown.format_table(
        ["Pool", *_EVENTS.values()],
        ([pool, *(format_cell(pool, event) for event in _EVENTS)] for pool in workers.POOLS),
    )


def render_caught_table() -> str:
    rows = store.load_rows("handlers")
    columns = [rows[event][pool]["ran"] for event, pool in _COLUMNS]
    table = markdown.format_table(
        ["Handler", *_COLUMNS.values()],
        (
            [f"`{clause}:`", *("**runs**" if clause in column else "no" for column in columns)]
            for clause in [*CLAUSES, "except", "finally"]
        ),
    )
    method = "For both tables, a sleeping task inside every handler at once; each re-raises."
    return table + markdown.format_caption("handlers", method)
