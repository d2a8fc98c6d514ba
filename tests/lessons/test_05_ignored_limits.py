import pytest

import lab
from tests.lessons.helpers import assert_duration, read_cell

pytestmark = pytest.mark.slow

CORES_BY_CELL = {"pools": 1, "own": 1}


def get_interrupts(run):
    return run.main.starts[0].limit_interrupts


def test_soft_limit_is_raised_only_on_prefork(lesson):
    on_prefork, on_gevent = lesson["soft"].report
    assert lesson["soft"].answers == ["The task fetches all 8 pages"]
    assert on_prefork.effects == ["checkpoint saved"]
    assert_duration(on_prefork.body_ran, on_prefork, minimum=0.95, maximum=1.5)
    assert (get_interrupts(on_gevent), on_gevent.kinds) == ([], {"limit-ignored"})


def test_three_of_ten_limits_are_enforced(lesson):
    runs = list(lesson["pools"].report)
    assert lesson["pools"].answers == ["prefork and gevent"]
    assert len(runs) == 10
    assert [(run.pool, run.exception) for run in runs if not run.finished] == [
        ("prefork", "SoftTimeLimitExceeded"),
        ("prefork", "TimeLimitExceeded"),
        ("gevent", "TimeLimitExceeded"),
    ]


def test_other_seven_limits_are_ignored_without_a_warning(lesson):
    ignored = [run for run in lesson["pools"].report if run.finished]
    assert len(ignored) == 7
    for run in ignored:
        assert (run.state, run.kinds) == ("SUCCESS", {"limit-ignored"})
        assert run.body_ran >= 2
        assert "succeeded" in run.log
        assert "limit" not in run.log.lower()


def test_pools_discard_limit_arguments_that_they_do_not_declare(lesson):
    on_gevent, on_eventlet = lesson["received"].text.split("eventlet.py")
    assert "soft_timeout=" in lesson["handed"].text
    assert " timeout=" in lesson["handed"].text
    assert " timeout=None" in on_gevent
    assert "soft_timeout" not in on_gevent
    assert "timeout" not in on_eventlet
    for pool in "thread:TaskPool.on_apply", "base:apply_target":
        assert "timeout" not in lab.source(f"celery.concurrency.{pool}", end="**_").text


def test_broad_handler_swallows_the_soft_limit_on_prefork(lesson):
    on_prefork, on_gevent = lesson["skip"].report
    assert lesson["lineage"].text == "True"
    assert lesson["skip"].answers == ["One"]
    assert [interrupt.role for interrupt in get_interrupts(on_prefork)] == ["soft", "hard"]
    assert "timeout-swallowed" in on_prefork.kinds
    assert on_gevent.effects == []
    for run in on_prefork, on_gevent:
        assert run.exception == "TimeLimitExceeded"
        assert_duration(run.body_ran, run, minimum=1.95, maximum=2.6)


def test_explicit_deadline_stops_between_pages_on_every_pool(lesson):
    assert lesson["own"].answers == ["All five"]
    for run in lesson["own"].report:
        assert (run.state, get_interrupts(run)) == ("SUCCESS", [])
        assert_duration(run.body_ran, run, minimum=1, maximum=1.8)


def test_narrow_handler_lets_the_soft_limit_propagate(define_tasks):
    define_tasks(read_cell(5, "checkpoint"))
    narrow = {"except Exception": "except requests.RequestException"}
    on_prefork, on_gevent = lab.run(
        define_tasks(read_cell(5, "skipping", narrow)), pool=["prefork", "gevent"]
    )
    assert (on_prefork.exception, on_prefork.effects) == ("SoftTimeLimitExceeded", [])
    assert_duration(on_prefork.body_ran, on_prefork, maximum=1.5)
    assert on_gevent.exception == "TimeLimitExceeded"
    assert on_gevent.body_ran > 1.95


def test_swallowed_soft_limit_without_a_hard_limit_succeeds(define_tasks):
    define_tasks(read_cell(5, "checkpoint"))
    run = lab.run(define_tasks(read_cell(5, "skipping", {", time_limit=2": ""})), pool="prefork")
    assert (run.state, run.finished, len(run.effects)) == ("SUCCESS", True, 1)


def test_reraising_first_protects_the_soft_limit_from_a_broad_handler(define_tasks):
    define_tasks(read_cell(5, "checkpoint"))
    handlers = "except SoftTimeLimitExceeded:\n            raise\n        except Exception"
    run = lab.run(
        define_tasks(read_cell(5, "skipping", {"except Exception": handlers})), pool="prefork"
    )
    assert (run.exception, run.effects) == ("SoftTimeLimitExceeded", [])
