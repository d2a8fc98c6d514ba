"""A bare `except:` in a helper swallows the hard limit."""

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
from lab.workshop.services import Reply
lazy from lab.workshop.checking.context import CheckContext
lazy from lab.workshop.checking.scenario_run import ScenarioRun

LESSON = "04-who-catches-the-timeout"
MINUTES = 6
MISCONCEPTION = (
    "A hard limit kills the task, so no handler matters. On gevent it is an exception, raised "
    "once, and the nearest handler that matches gets it."
)
HINTS = (
    "On gevent the limit is an exception, raised once, at the line where the task is waiting. "
    "Which line is that?",
    "Follow the exception outward from `download`. Which handler does it meet first, and what "
    "does that handler match?",
    "`gevent.Timeout` is a `BaseException`. Name the errors that the cache is there for: "
    "`ConnectionError` and `ValueError`.",
)


class ExerciseScenario:
    def __init__(self, rng: Random) -> None:
        skus = "tea", "rice", "salt", "oil", "figs"
        self._prices = {sku: rng.randrange(100, 1000) for sku in skus}
        self._cache = {sku: price + rng.randrange(1, 100) for sku, price in self._prices.items()}

    def run(self, context: CheckContext) -> None:
        replies_by_sku: dict[str, Reply] = {
            "tea": {"text": str(self._prices["tea"])},
            "rice": {"refused": True},
            "salt": {"text": "<h1>Back soon</h1>"},
            "oil": {"text": str(self._prices["oil"]), "delay": 1.5},
            "figs": {"text": str(self._prices["figs"]), "delay": 0.8},
        }
        replies = {
            f"https://supplier.example/{sku}": [reply] for sku, reply in replies_by_sku.items()
        }
        with context.start_workers(replies=replies, cache=self._cache):
            context.send_task("refresh", "slow supplier", "north", ["oil", "figs"])
            context.send_task("refresh", "healthy supplier", "south", ["tea"])
            context.send_task("refresh", "broken supplier", "east", ["rice", "salt", "tea"])

    def evaluate_run(self, run: ScenarioRun) -> Iterator[Expectation]:
        slow = run.get_job("slow supplier")
        yield expect_limit(slow, 0.5)
        current_prices = {"tea": self._prices["tea"]}
        yield expect_success(
            "Today's prices are saved",
            run.get_job("healthy supplier"),
            run.get_rows("south"),
            [current_prices],
        )
        yield expect_success(
            "A refused connection or a bad reply falls back to the cache",
            run.get_job("broken supplier"),
            run.get_rows("east"),
            [{"rice": self._cache["rice"], "salt": self._cache["salt"], **current_prices}],
            "The handler is there for a reason. It must still catch both of the supplier's errors.",
        )
        hint = (
            "The timeout is raised once, and the nearest matching handler takes it. "
            "A handler further out never sees it."
        )
        yield expect_failure("A slow supplier makes the task fail", slow, hint)
        yield expect_stop_within("It stops at its limit", slow, 0.5, hint)
        yield expect_no_rows(slow, "north", "A refresh that ran out of time has no price list.")
