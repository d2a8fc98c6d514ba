"""Which calls yield to gevent's event loop, so that a hard limit can fire."""

from lab.errors import LabError
from lab.model import Task
from tools.measurements import markdown, store, workers
from tools.measurements.blocking_calls import STEPS
from tools.measurements.workloads import LONG_WORK_SECONDS

_LIMIT_SECONDS, _WORK_SECONDS = 0.1, 0.6


def measure(expected: store.Rows | None = None) -> store.Result:
    task_ids = {}
    with workers.create_session("gevent") as session:
        for title in STEPS:
            seconds = LONG_WORK_SECONDS if expected and expected[title] else _WORK_SECONDS
            signature = session.task("repeat_step").s(title, seconds)
            task_ids[title] = signature.apply_async(time_limit=_LIMIT_SECONDS).id
            session.wait()
    rows = {title: _was_stopped(session.report.task(task_ids[title])) for title in STEPS}
    return store.build_result(rows, "Celery", "gevent")


def _was_stopped(task: Task) -> bool:
    exception = task.starts[0].exception
    if exception not in (None, "Timeout"):
        raise LabError(f"repeat_step{task.arguments} raised {exception}, not Timeout.")
    return exception == "Timeout"


def render_table() -> str:
    rows = store.load_rows("yield_points")
    table = markdown.format_table(
        ["A task that does only this, over and over", "Limit stops it"],
        ([title, "**yes**" if stopped else "no"] for title, stopped in rows.items()),
    )
    method = (
        f"On a gevent worker, each step repeated for {_WORK_SECONDS} s "
        f"under a {_LIMIT_SECONDS} s hard limit."
    )
    return table + markdown.format_caption("yield_points", method)
