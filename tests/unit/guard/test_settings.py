"""The arguments of `guard.install`, and the precedence of the four sources of limits."""

import contextlib
import math
import signal

import greenlet
import pytest
from celery import Celery
from celery.exceptions import SoftTimeLimitExceeded

from celery_timeout_agent import guard

UNSET = None, None
# (hard, soft) pairs.
CALL, REMOTE, TASK, WORKER = (30, 3), (10, 1), (40, 4), (20, 2)


@pytest.mark.parametrize(
    ("call", "remote", "task", "worker", "expected"),
    [
        pytest.param(CALL, REMOTE, TASK, WORKER, CALL, id="call"),
        pytest.param(UNSET, REMOTE, TASK, WORKER, REMOTE, id="remote control"),
        pytest.param(UNSET, None, TASK, WORKER, TASK, id="task"),
        pytest.param(UNSET, None, UNSET, WORKER, WORKER, id="worker"),
        pytest.param(TASK, REMOTE, TASK, WORKER, TASK, id="call equal to task"),
        pytest.param(UNSET, REMOTE, UNSET, WORKER, REMOTE, id="remote control adds limits"),
        pytest.param(UNSET, UNSET, TASK, WORKER, WORKER, id="remote control removes limits"),
        pytest.param((30, None), None, (40, None), WORKER, (30, 2), id="separate sources"),
    ],
)
def test_limit_source_precedence(simulation, call, remote, task, worker, expected):
    def run_body():
        with contextlib.suppress(SoftTimeLimitExceeded):
            simulation.sleep(100)
        simulation.sleep(100)

    simulation.start_worker(task_limits=task, worker_limits=worker)
    if remote is not None:
        simulation.task.time_limit, simulation.task.soft_time_limit = remote
    outcome = simulation.run_task(run_body, hard=call[0], soft=call[1])
    assert outcome.interrupts == [(expected[1], "soft"), (expected[0], "hard")]


def test_task_without_limits_is_not_interrupted(simulation):
    simulation.start_worker()
    outcome = simulation.run_task(lambda: simulation.sleep(100))
    assert (outcome.interrupts, outcome.reports) == ([], [(100, "result", None)])


def test_install_is_idempotent_and_sets_no_process_hooks():
    hooks_before = signal.getsignal(signal.SIGVTALRM), greenlet.gettrace()
    with Celery(set_as_current=False) as app:
        guard.install(app, grace=2, protect=["first"])
        guard.install(app, grace=3, protect=iter(["second"]), interruptible=["bs4", "lxml*"])
        assert app.time_limit_guard is True
        assert app.time_limit_guard_settings == {
            "grace": 3,
            "protect": ("second",),
            "interruptible": ("bs4", "lxml*"),
        }
        assert len(app.steps["consumer"]) == 1
    assert (signal.getsignal(signal.SIGVTALRM), greenlet.gettrace()) == hooks_before


@pytest.mark.parametrize(
    ("name", "value", "expected_error"),
    [
        *(("grace", value, ValueError) for value in (0, -1, "1", None, math.nan, math.inf)),
        *(("protect", value, TypeError) for value in ("mylib", [1], None)),
        *(("interruptible", value, TypeError) for value in ("bs4", [""], ["python-dateutil"])),
    ],
)
def test_invalid_setting_is_rejected_with_name_and_value(name, value, expected_error):
    app = Celery(set_as_current=False)
    with pytest.raises(expected_error) as error:
        guard.install(app, **{name: value})
    assert str(error.value).startswith(name)
    assert str(error.value).endswith(f"not {value!r}")
    assert not app.steps["consumer"]


def test_custom_strategy_keeps_the_pools_own_limit(simulation):
    results = []
    simulation.start_worker(worker_limits=WORKER)
    simulation.pool.on_apply(len, ([1, 2],), {}, callback=results.append)
    assert (results, simulation.pool_options, simulation.pool.timeout) == ([2], {}, WORKER[0])
