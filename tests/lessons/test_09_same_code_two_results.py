"""For a race, assert the set of possible outcomes, never their frequencies."""

import pytest

import lab
from tests.lessons.helpers import assert_duration, read_cell
from tools.harness import environments

pytestmark = pytest.mark.slow

CORES_BY_CELL = {"race": 1, "far": 1, "slow": 1, "quiet": 1, "budget": 1}

HOOKED_TASK_TEMPLATE = """
import time
from celery import Task

class Hooked(Task):
    def on_success(self, *details):
        {on_success}

    def on_failure(self, *details): ...

@app.task(base=Hooked, time_limit=0.1, ignore_result=True, acks_late={acks_late})
def parse():
    burn({seconds})
"""


def get_hook_names(task):
    return tuple(hook.name for hook in task.hooks if hook.name.startswith("on_"))


def get_outcomes(cell):
    assert len(cell.report.tasks) == 10
    return {(*task.states, *get_hook_names(task)) for task in cell.report.tasks}


def test_without_latency_the_body_finishes_whatever_is_stored(lesson):
    race = lesson["race"]
    assert race.answers == ["All ten"]
    assert race.report.backend_latency_ms == 0
    assert all(task.finished and task.body_ran >= 0.4 for task in race.report.tasks)
    assert get_outcomes(race) <= {
        ("SUCCESS", "on_success"),
        ("FAILURE", "on_failure"),
        ("SUCCESS", "on_failure"),
    }


def test_with_latency_every_run_fails(lesson):
    far = lesson["far"]
    assert far.answers == ["All ten"]
    assert get_outcomes(far) == {("FAILURE", "on_failure")}
    assert all(task.finished and task.exception == "TimeLimitExceeded" for task in far.report.tasks)


def test_celery_sends_then_reads_then_writes(lesson):
    trace, store = lesson["source-trace"].text, lesson["source-store"].text
    assert len(trace.splitlines()) < 25
    assert trace.index("_dispatch_callbacks_and_chain") < trace.index("mark_as_done")
    assert store.index("_get_task_meta_for") < store.index("SUCCESS") < store.index("_set_with")


def test_where_the_timer_fires_decides_the_state_and_the_hooks(lesson):
    run = lesson["slow"].report
    fetches = run.named("fetch")
    assert lesson["slow"].answers == ["Yes", "SUCCESS"]
    assert all(task.finished for task in fetches)
    for task in fetches:
        assert_duration(task.body_ran, run, maximum=3)
    assert [(*task.states, *get_hook_names(task)) for task in fetches] == [
        ("FAILURE", "on_failure"),
        ("SUCCESS", "on_failure"),
        ("SUCCESS", "on_success"),
    ]
    assert [task.effects for task in run.named("publish")] == [["published"]] * 3
    assert sorted(lesson["slow-table"].variables["alerts"]) == ["alert [0.15]", "alert [0.45]"]
    assert [hook.state for task in fetches for hook in task.hooks if hook.state] == ["SUCCESS"] * 3


def test_ignoring_the_result_hides_the_overrun(lesson):
    run = lesson["quiet"].report
    assert lesson["quiet"].answers == ["on_success"]
    assert (run.states, run.effects) == ([], ["row saved"])
    assert "succeeded in" in run.log
    assert "time limit" not in run.log


def test_prefork_reports_a_timeout_twice(lesson):
    variables = lesson["hooks"].variables
    once = {"task_postrun": 1, "on_failure": 1, "after_return": 1, "next step ran": 0}
    doubled = ["task_failure", "error callback", "FAILURE stored"]
    assert variables["green"] == once | dict.fromkeys(doubled, 1)
    assert variables["forked"] == once | dict.fromkeys(doubled, 2)
    for run in lesson["hooks"].report:
        (next_task,) = run.tasks[1:]
        assert (next_task.starts, next_task.state) == ([], "FAILURE")


def test_explicit_deadline_gives_one_outcome(lesson):
    run = lesson["budget"].report
    assert get_outcomes(lesson["budget"]) == {("FAILURE", "on_failure")}
    assert all((task.exception, task.effects) == ("OverBudget", []) for task in run.tasks)
    assert "loop-blocked" in run.kinds


@pytest.mark.cores(1)
def test_hook_that_yields_is_interrupted(define_tasks):
    parse = define_tasks(
        HOOKED_TASK_TEMPLATE.format(on_success="time.sleep(0.05)", acks_late=False, seconds=0.2)
    )
    assert get_hook_names(lab.run(parse).main) == ("on_success", "on_failure")


def test_celery_5_6_calls_no_failure_hook(define_tasks):
    hang = define_tasks("""
        import time

        @app.task(time_limit=0.2, on_failure=lambda *details: effect("on_failure"))
        def hang():
            time.sleep(3)
    """)
    old_run = lab.run(hang, python=str(environments.get_interpreter("celery-5.6")))
    assert (old_run.exception, old_run.loose_effects) == ("TimeLimitExceeded", [])
    assert [effect.label for effect in lab.run(hang).loose_effects] == ["on_failure"]


@pytest.mark.cores(1)
def test_late_acknowledgment_can_call_both_hooks(define_tasks):
    parse = define_tasks(
        HOOKED_TASK_TEMPLATE.format(on_success="pass", acks_late=True, seconds=0.15)
    )
    with lab.workers(worker=lab.Worker(concurrency=1), backend_latency=0) as live:
        for _ in range(5):
            parse.delay()
    hook_sequences = [get_hook_names(task) for task in live.report.tasks]
    assert len(hook_sequences) == 5
    assert set(hook_sequences) <= {("on_success",), ("on_success", "on_failure")}


@pytest.mark.cores(1)
def test_slow_backend_does_not_fail_a_task_that_ignores_its_result(define_tasks):
    define_tasks(read_cell(9, "parse"))
    run = lab.run(define_tasks(read_cell(9, "quiet-task")), backend_latency=50)
    assert [hook.name for hook in run.main.hooks if hook.name.startswith("on_")] == ["on_success"]
