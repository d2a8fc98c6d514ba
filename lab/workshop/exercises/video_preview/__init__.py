"""A subprocess outlives the task that started it."""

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
lazy from lab.workshop.checking.context import CheckContext
lazy from lab.workshop.checking.scenario_run import ScenarioRun

LESSON = "12-work-that-outlives-the-limit"
MINUTES = 8
MISCONCEPTION = (
    "Stopping a task stops what it started, or at least `with Popen(...)` does. The limit "
    "interrupts only the wait, and `with` waits again."
)
HINTS = (
    "The task stopped on time. Look at the subprocess on the timeline: who told it to stop?",
    "The timeout interrupts `wait()`, not the process. Something must kill the process on the "
    "way out, and `except Exception` will not see a timeout.",
    "`subprocess.run` kills its child on any exception. Or call `process.kill()` in a `finally`.",
)


class ExerciseScenario:
    def __init__(self, rng: Random) -> None:
        self._short_video = f"{generate_token(rng, 2)}-short.mp4"
        self._long_video = f"{generate_token(rng, 2)}-long.mp4"

    def run(self, context: CheckContext) -> None:
        with context.start_workers(costs={self._short_video: 0.02, self._long_video: 1.4}):
            context.send_task("make_preview", "long video", self._long_video)
            context.send_task("make_preview", "short video", self._short_video)

    def evaluate_run(self, run: ScenarioRun) -> Iterator[Expectation]:
        slow = run.get_job("long video")
        yield expect_limit(slow, 0.5)
        yield expect_success(
            "A short video is converted, and then marked as ready",
            run.get_job("short video"),
            run.get_call_kinds(self._short_video),
            ["published", "saved"],
            "The task must still run the converter, and wait for it to finish.",
            margin_seconds=0.05,
        )
        hint = "Stopping the converter is half of it. The timeout must propagate out of the task."
        yield expect_failure("A long video makes the task fail", slow, hint)
        yield expect_stop_within(
            "It stops at its limit",
            slow,
            0.5,
            "The task waits for the converter on its way out, as `with Popen` does. Kill it first.",
        )
        yield Expectation(
            "Its converter stops too",
            not run.get_call_values("published", self._long_video),
            "The converter ran to its end and published the preview.",
            "The timeout ended the wait. "
            "Does any code that runs after it stop the converter itself?",
            slow.was_delayed_by_load(0.4),
        )
        yield expect_no_rows(slow, self._long_video, "A video that was not converted is not ready.")
