"""Cleanup must run on a timeout, and the task must still fail."""

from collections.abc import Iterator
from random import Random

from lab.workshop.checking.expectations import (
    Expectation,
    expect_failure,
    expect_limit,
    expect_stop_within,
    expect_success,
)
from lab.workshop.checking.scenario import generate_token
from lab.workshop.services import Reply
lazy from lab.workshop.checking.context import CheckContext
lazy from lab.workshop.checking.scenario_run import ScenarioRun

LESSON = "04-who-catches-the-timeout"
MINUTES = 6
MISCONCEPTION = (
    "`except Exception` sees every way in which a task can fail; or, once that is cured, a "
    "timeout that has been handled need not be raised again."
)
HINTS = (
    "Look at the slow export on the timeline. Did the handler run at all?",
    "`gevent.Timeout` is not an `Exception`. You need code that runs on every way out of the "
    "block, and that lets the exception propagate.",
    "Use one `finally` with `unlock` in it, and no `return`.",
)


class ExerciseScenario:
    def __init__(self, rng: Random) -> None:
        self._statement = generate_token(rng)

    def run(self, context: CheckContext) -> None:
        replies: dict[str, list[Reply]] = {
            "https://ledger.example/small": [{"text": self._statement}],
            "https://ledger.example/broken": [{"refused": True}],
            "https://ledger.example/large": [{"text": self._statement, "delay": 1.5}],
        }
        with context.start_workers(replies=replies):
            context.send_task("export", "slow ledger", "large")
            context.send_task("export", "healthy ledger", "small")
            context.send_task("export", "broken ledger", "broken")

    def evaluate_run(self, run: ScenarioRun) -> Iterator[Expectation]:
        slow, healthy, broken = map(run.get_job, ["slow ledger", "healthy ledger", "broken ledger"])
        yield expect_limit(slow, 0.5)
        rows = run.get_rows("small")
        yield expect_success("The statement is saved", healthy, rows, [self._statement])
        yield _expect_lock_held(
            run,
            "small",
            "The account is locked during an export, and released once after it",
            "The lock must cover the download and the save. "
            "A second unlock could free another task's.",
        )
        yield _expect_lock_held(
            run,
            "broken",
            "The lock is released after an error",
            "A timeout is not the only way out. An ordinary error must release the lock too.",
        )
        yield _expect_lock_held(
            run,
            "large",
            "The lock is released after a timeout",
            "Which exceptions does your handler match, and is the timeout one of them?",
        )
        hint = "Cleaning up is half of it. Unless the exception propagates, Celery stores SUCCESS."
        yield expect_failure("An export that breaks is a FAILURE", broken, hint)
        yield expect_failure("An export that times out is a FAILURE", slow, hint)
        hint = "Do no more work after the timeout."
        yield expect_stop_within("It stops at its limit", slow, 0.5, hint)


def _expect_lock_held(run: ScenarioRun, account: str, description: str, hint: str) -> Expectation:
    """Expect one `lock` as the first call for `account`, and one `unlock` as the last."""
    calls = run.get_call_kinds(account, f"https://ledger.example/{account}")
    lock_calls = [call for call in calls if call.endswith("locked")]
    met = lock_calls == ["locked", "unlocked"] and lock_calls == [calls[0], calls[-1]]
    observed = f"The services saw: {', '.join(calls) or 'nothing'}."
    return Expectation(description, met, observed, hint)
