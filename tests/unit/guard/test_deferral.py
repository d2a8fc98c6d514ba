"""Where a limit that is due is postponed, and for how long, on a simulated clock."""

import contextlib
import queue
from types import SimpleNamespace

import pytest
from celery.exceptions import SoftTimeLimitExceeded

from tests.unit.guard.simulation import call_through, compile_function

GRACE_SECONDS = 2
IMPORT_FILE = "<frozen importlib._bootstrap>"


def measure_delay(simulation, body, kind="hard"):
    """Return the seconds from a limit of 5 s until its first exception, or None without one."""
    simulation.start_worker(grace=GRACE_SECONDS, protect=["shop.ledger", "psycopg*"])
    interrupts = simulation.run_task(body, **{kind: 5}).interrupts
    return pytest.approx(interrupts[0][0] - 5, abs=0.051) if interrupts else None


def call_in_finally(function, *args):
    try:
        pass
    finally:
        function(*args)


def call_in_except(function, *args):
    try:
        raise KeyError
    except KeyError:
        function(*args)


def call_before_reraise(function, *args):
    try:
        raise KeyError
    except KeyError:
        function(*args)
        raise


def call_in_exit(function, *args):
    with contextlib.ExitStack() as stack:
        stack.callback(function, *args)


def call_in_try(function, *args):
    try:
        function(*args)
    finally:
        del function


def call_in_with(function, *args):
    with contextlib.nullcontext():
        function(*args)


@pytest.mark.parametrize("kind", ["soft", "hard"])
@pytest.mark.parametrize(
    ("call", "expected_delay"),
    [
        (call_in_with, 0),
        (call_in_try, 0),
        (call_in_except, 0),
        (call_in_finally, GRACE_SECONDS),
        (call_before_reraise, GRACE_SECONDS),
        (call_in_exit, GRACE_SECONDS),
    ],
)
def test_loop_in_cleanup_gets_the_grace(simulation, call, expected_delay, kind):
    assert measure_delay(simulation, lambda: call(simulation.compute, 20), kind) == expected_delay


@pytest.mark.parametrize(("kind", "expected_delay"), [("soft", GRACE_SECONDS), ("hard", 0)])
def test_wait_in_cleanup_is_interrupted_only_as_without_the_guard(simulation, kind, expected_delay):
    delay = measure_delay(simulation, lambda: call_in_finally(simulation.sleep, 20), kind)
    assert delay == expected_delay


@pytest.mark.parametrize(
    ("module_name", "expected_delay"),
    [
        ("shop.ledger", 0.5),
        ("shop.ledger.entries", 0.5),
        ("psycopg2", 0.5),
        ("logging", 0.5),
        ("shop.ledgers", 0),
    ],
)
def test_loop_that_a_library_calls(simulation, module_name, expected_delay):
    delay = measure_delay(simulation, lambda: call_through(module_name, simulation.compute, 20))
    assert delay == expected_delay


@pytest.mark.parametrize(
    ("wait_name", "kind", "expected_delay"),
    [("compute", "hard", None), ("sleep", "soft", None), ("sleep", "hard", GRACE_SECONDS)],
)
def test_import_completes_unless_it_hangs_in_a_wait(simulation, wait_name, kind, expected_delay):
    def run_body():
        call_through("importlib", getattr(simulation, wait_name), 20, file=IMPORT_FILE)

    assert measure_delay(simulation, run_body, kind) == expected_delay


@pytest.mark.parametrize(
    ("module_name", "wait_name", "expected_delay"),
    [
        ("driver", "sleep", 0),
        ("driver", "wait_for_lock", 0.5),
        ("kombu.messaging", "sleep", 0.5),
        ("logging", "sleep", 0.5),
        ("threading", "wait_for_lock", 0),
        ("concurrent.futures", "wait_for_lock", 0),
    ],
)
def test_wait_in_library(simulation, module_name, wait_name, expected_delay):
    wait = getattr(simulation, wait_name)
    assert measure_delay(simulation, lambda: call_through(module_name, wait, 20)) == expected_delay


def test_wait_in_cleanup_of_library_is_deferred(simulation):
    close = compile_function("driver", "def run(wait):\n try: pass\n finally: wait(20)")
    assert measure_delay(simulation, lambda: close(simulation.sleep)) == 0.5


def check_out_connection(simulation, seconds):
    check_out = compile_function("driver", "def run(self, wait, seconds): wait(seconds)")
    check_out(SimpleNamespace(pool=queue.LifoQueue()), simulation.wait_for_lock, seconds)


@pytest.mark.parametrize(("kind", "expected_delay"), [("soft", None), ("hard", 30)])
def test_pool_checkout_is_interrupted_only_to_end_a_deadlock(simulation, kind, expected_delay):
    assert (
        measure_delay(simulation, lambda: check_out_connection(simulation, 100), kind)
        == expected_delay
    )


def test_task_in_pool_checkout_fails_after_grace(simulation):
    simulation.start_worker()
    outcome = simulation.run_task(lambda: check_out_connection(simulation, 20), hard=5)
    assert (outcome.interrupts, outcome.reports) == ([], [(6, "hard", 5)])


SWALLOWING_SOURCE = """
    def run(wait):
        try:
            wait(100)
        except Exception:
            wait(0.5)
"""


def test_soft_limit_that_a_library_swallows_is_raised_again_after_its_handler(simulation):
    def run_body():
        with contextlib.suppress(SoftTimeLimitExceeded):
            compile_function("driver", SWALLOWING_SOURCE)(simulation.sleep)
            simulation.sleep(100)
        simulation.sleep(10)

    simulation.start_worker()
    outcome = simulation.run_task(run_body, soft=2)
    assert outcome.interrupts == [(2, "soft"), (pytest.approx(2.525, abs=0.026), "soft")]
    assert [kind for _, kind, _ in outcome.reports] == ["soft", "result"]


def test_soft_limit_that_a_library_translates_is_raised_again(simulation):
    def run_body():
        with contextlib.suppress(OSError):
            compile_function("driver", SWALLOWING_SOURCE + "            raise OSError")(
                simulation.sleep
            )
        simulation.sleep(10)

    simulation.start_worker()
    interrupts = simulation.run_task(run_body, soft=2).interrupts
    assert interrupts == [(2, "soft"), (pytest.approx(2.525, abs=0.026), "soft")]
