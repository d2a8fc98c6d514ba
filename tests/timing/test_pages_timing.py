"""The claims of the prose pages that hold only on an idle machine."""

import re

import pytest

import lab
from lab.polling import wait_until
from tools.harness.cpu_waits import subtract_cpu_waits
from tools.measurements import limits, store, sweep, workers

pytestmark = pytest.mark.slow


def mask_numbers(rows):
    """Times differ in their last digit, and move the columns and line breaks with them."""
    return rows["status"], re.sub(r"[\d.]+|-{2,}", "#", " ".join(rows["output"])).split()


def test_the_sweep_prints_the_stored_output():
    assert mask_numbers(sweep.measure()["rows"]) == mask_numbers(store.load_rows("sweep"))


@pytest.fixture(scope="module")
def stopped_tasks():
    """Run each `stopped` cell of the limits table, and the handlers under prefork's hard limit."""
    cells = [
        (row_name, worker)
        for row_name, row in store.load_rows("limits").items()
        for worker, cell in row.items()
        if limits.parse_cell(cell)[0] == "stopped"
    ]
    task_ids = {}
    pools = {"prefork": lab.Worker("prefork", concurrency=8), "gevent": "gevent"}
    pools["guard"] = lab.Worker("gevent", guard=True)
    # Backend latency would lengthen each kill, because the parent stores the failure first.
    with lab.workers(workers.TASKS_FILE, backend_latency=0, **pools) as session:
        signature = session.task("sleep_in_handlers").s(60)
        handlers_task_id = signature.apply_async(queue="prefork", time_limit=0.25).id
        timing = limits.TIMING._replace(limit=0.1)
        # Prefork's parent blocks for 0.1 s in each kill, so its limits are staggered. A gevent
        # worker gets one task at a time, because a CPU-bound task blocks the others.
        for index, cell in enumerate(cell for cell in cells if cell[1] == "prefork"):
            staggered_timing = timing._replace(limit=0.45 + 0.2 * index, work=60)
            task_ids[cell] = limits.send_workload(session, *cell, staggered_timing)
        for cell in (cell for cell in cells if cell[1] != "prefork"):
            task_ids[cell] = limits.send_workload(session, *cell, timing)
            assert wait_until(session.app.AsyncResult(task_ids[cell]).ready, 60, interval=0.01)
    return session.report[0], task_ids, handlers_task_id


def test_no_task_that_the_limits_table_shows_as_stopped_is_late(stopped_tasks):
    outcome, task_ids, _ = stopped_tasks
    for cell, task_id in task_ids.items():
        attempt = outcome.task(task_id).starts[0]
        overrun = attempt.stopped_at - attempt.first_deadline
        assert subtract_cpu_waits(overrun, outcome) < limits.TIMING.late_after, cell


def test_every_handler_runs_before_prefork_sends_sigkill(stopped_tasks):
    outcome, _, task_id = stopped_tasks
    assert outcome.task(task_id).effects == store.load_rows("handlers")["hard"]["prefork"]["ran"]
