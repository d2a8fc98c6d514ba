"""The handler for a task's own timer also catches Celery's."""

from collections.abc import Iterator
from random import Random

from lab.workshop.checking.expectations import (
    Expectation,
    expect_failure,
    expect_limit,
    expect_no_rows,
    expect_stop_within,
    expect_success,
)
from lab.workshop.checking.scenario import generate_token
from lab.workshop.services import Reply
lazy from lab.workshop.checking.context import CheckContext
lazy from lab.workshop.checking.scenario_run import Job, ScenarioRun

LESSON = "11-your-own-timeout"
MINUTES = 8
MISCONCEPTION = (
    "`except gevent.Timeout` catches the timer on the line above. It catches every timer, and "
    "Celery's limit is one."
)
HINTS = (
    "Two timers can fire inside `rating`. What class does each of them raise?",
    "Both raise `gevent.Timeout`. The handler has to tell yours from Celery's, by class or by "
    "identity.",
    "Give your timer an exception of its own, `gevent.Timeout(0.3, TooSlow)`, and catch only that.",
)


class ExerciseScenario:
    def __init__(self, rng: Random) -> None:
        self._rating = generate_token(rng, 2)

    def run(self, context: CheckContext) -> None:
        replies: dict[str, list[Reply]] = {
            "https://reviews.example/kettle": [{"text": self._rating, "delay": 0.12}],
            "https://reviews.example/lamp": [{"text": self._rating, "delay": 1.5}],
        }
        with context.start_workers(replies=replies):
            context.send_task("add_ratings", "all slow", "lighting", ["lamp"] * 5)
            context.send_task("add_ratings", "one slow", "home", ["lamp", "kettle"])

    def evaluate_run(self, run: ScenarioRun) -> Iterator[Expectation]:
        slow, mixed = run.get_job("all slow"), run.get_job("one slow")
        yield expect_limit(slow, 0.75)
        yield expect_success(
            "One slow rating is skipped, and the rest are saved",
            mixed,
            run.get_rows("home"),
            [[None, self._rating]],
            _choose_timer_hint(mixed),
            margin_seconds=0.1,
        )
        hint = "Celery's limit fired during the third rating. What did your handler take it for?"
        yield expect_failure("When all are slow, the task fails", slow, hint)
        yield expect_stop_within("It stops at its limit", slow, 0.75, hint)
        yield expect_no_rows(slow, "lighting", "A page that ran out of time is not complete.")


def _choose_timer_hint(job: Job) -> str:
    if job.task.state == "SUCCESS":
        return "A rating that comes within 0.3 s must be kept, and a slower one saved as None."
    if job.task.attempts[0].limit_interrupts:
        return "With no timer of its own, one slow rating uses up the whole task's limit."
    return (
        "Your own timer's exception escaped from the task. If it is a `gevent.Timeout`, Celery "
        "takes it for its own limit."
    )
