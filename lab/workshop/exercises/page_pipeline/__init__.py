"""Fetching and parsing belong on different pools."""

from collections.abc import Iterator
from random import Random

from lab.workshop.checking.crawler_expectations import (
    SLOW_STEP_SECONDS,
    expect_limits,
    expect_pools,
)
from lab.workshop.checking.expectations import Expectation
from lab.workshop.checking.scenario import generate_token
from lab.workshop.services import Reply
lazy from lab.workshop.checking.context import CheckContext
lazy from lab.workshop.checking.scenario_run import ScenarioRun

LESSON = "08-split-fetch-from-parse"
MINUTES = 12
MISCONCEPTION = (
    "Splitting a function in two moves the work. Only a message to a queue that a prefork worker "
    "consumes does that, and the new task needs a limit of its own."
)
HINTS = (
    "The download needs gevent's many slots, and the parse needs a process that can be killed. "
    "One task cannot have both.",
    "Make the parsing and saving a second task, with its own limit, and have `crawl` send it the "
    "page.",
    'Declare it with `@app.task(queue="cpu", time_limit=0.5)`, and send it with `.delay(url, '
    "page)`. Calling it as a function would run it on the spot.",
)


class ExerciseScenario:
    def __init__(self, rng: Random) -> None:
        self._text = f"{generate_token(rng, 2)} {generate_token(rng, 2)}"
        self._huge_text = generate_token(rng)

    def run(self, context: CheckContext) -> None:
        replies: dict[str, list[Reply]] = {
            "site/about": [{"text": self._text}],
            "site/archive": [{"text": self._huge_text, "delay": 0.1}],
            "site/news": [{"text": self._text, "delay": SLOW_STEP_SECONDS}],
        }
        costs = {self._huge_text: SLOW_STEP_SECONDS}
        with context.start_workers(prefork=True, replies=replies, costs=costs):
            context.send_task("crawl", "ordinary page", "site/about")
            context.send_task("crawl", "huge page", "site/archive")
            context.send_task("crawl", "slow site", "site/news")

    def evaluate_run(self, run: ScenarioRun) -> Iterator[Expectation]:
        rows, expected_rows = run.get_rows("site/about"), [self._text.split()]
        yield Expectation(
            "An ordinary page's words are saved",
            rows == expected_rows,
            f"Expected {expected_rows}, got {rows}.",
            "The page must still be downloaded, parsed and saved. Is the second step ever sent?",
            run.was_delayed_by_load(0.15),
        )
        yield from expect_pools(run, _choose_parse_hint(run))
        yield from expect_limits(run, "site/archive", self._huge_text)
        yield Expectation(
            "A slow download is stopped",
            not run.get_call_values("downloaded", "site/news") and not run.get_rows("site/news"),
            f"The services saw: {', '.join(run.get_call_kinds('site/news'))}.",
            "The download must still run under its limit, and nothing may swallow the timeout.",
        )


def _choose_parse_hint(run: ScenarioRun) -> str:
    if len({task.name for task in run.outcome.tasks}) > 1:
        return "There are two tasks now, but both went to the gevent worker. Name the queue."
    return "Work moves to another worker only in a message. A plain call runs it on the spot."
