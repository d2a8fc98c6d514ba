"""CPU work runs through a hard limit on gevent."""

from collections.abc import Iterator
from random import Random

from lab.workshop.checking.expectations import (
    Expectation,
    expect_failure,
    expect_limit,
    expect_no_rows,
    expect_success,
)
from lab.workshop.checking.scenario import generate_token
lazy from lab.workshop.checking.context import CheckContext
lazy from lab.workshop.checking.scenario_run import Job, ScenarioRun

LESSON = "07-yielding-on-purpose"
MINUTES = 8
MISCONCEPTION = (
    "Something outside the task keeps the clock; and then, that `sleep(0)` lets it act. The "
    "timer is on the task's own thread, and `sleep(0)` gives timers a turn only now and then."
)
HINTS = (
    "Look at the event loop's lane. When did the timer first get a chance to fire?",
    "The timer can fire only while the task waits. You cannot change `parse`, but there is a gap "
    "between one chapter and the next.",
    "Wait for a moment after each chapter. It must be a real wait: `gevent.sleep(0.001)`, "
    "not `gevent.sleep(0)`.",
)
_CHAPTER_COUNT = 20
_PARSE_SECONDS = 0.08
# Seven parses begin within the limit. Load can only reduce that number.
_MAX_PARSED_COUNT = 9


class ExerciseScenario:
    def __init__(self, rng: Random) -> None:
        self._short_chapters = [generate_token(rng) for _ in range(_CHAPTER_COUNT)]
        self._long_chapters = [generate_token(rng) for _ in range(_CHAPTER_COUNT)]

    def run(self, context: CheckContext) -> None:
        with context.start_workers(costs=dict.fromkeys(self._long_chapters, _PARSE_SECONDS)):
            context.send_task("index", "short chapters", "pamphlet", self._short_chapters)
            context.wait_until_idle()
            context.send_task("index", "long chapters", "epic", self._long_chapters)

    def evaluate_run(self, run: ScenarioRun) -> Iterator[Expectation]:
        healthy, slow = run.get_job("short chapters"), run.get_job("long chapters")
        yield expect_limit(slow, 0.5)
        yield expect_success(
            "A book that fits is indexed",
            healthy,
            run.get_rows("pamphlet"),
            [sorted(self._short_chapters)],
            _choose_missing_index_hint(healthy),
        )
        parsed_count = run.get_call_kinds(*self._long_chapters).count("parse")
        yield Expectation(
            "A long book stops within a chapter or two of the limit",
            parsed_count <= _MAX_PARSED_COUNT,
            f"It parsed {parsed_count} of {_CHAPTER_COUNT} chapters, and 7 begin within the limit.",
            _choose_overrun_hint(slow),
        )
        hint = "A book that was cut short is no success, and half an index is no index."
        yield expect_failure("It is reported as FAILURE", slow, hint)
        yield expect_no_rows(slow, "epic", hint)


def _choose_missing_index_hint(job: Job) -> str:
    if job.task.attempts[0].reached_limit:
        return "Twenty short chapters take no time to parse, so the time went on your own waits."
    return "Every chapter must still be parsed, and the index saved."


def _choose_overrun_hint(job: Job) -> str:
    attempt = job.task.attempts[0]
    if attempt.children:
        return "The limit stops the task, not what it started. That worked on without it."
    iterations = {time_slice.iteration for time_slice in attempt.time_slices}
    if len(attempt.time_slices) > 2 * len(iterations):
        return (
            "The task yields, but the loop comes straight back to it without looking at its "
            "timers. That is what `sleep(0)` does."
        )
    return "The timer is on the event loop. How often does the loop get to run?"
