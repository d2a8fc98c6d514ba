"""A soft limit that worked on prefork is ignored on gevent."""

from collections.abc import Iterator
from random import Random

from lab.workshop.checking.expectations import (
    Expectation,
    describe_job,
    expect_limit,
    expect_stop_within,
    expect_success,
)
from lab.workshop.checking.scenario import generate_token
from lab.workshop.services import Reply
lazy from lab.workshop.checking.context import CheckContext
lazy from lab.workshop.checking.scenario_run import ScenarioRun

LESSON = "05-ignored-limits"
MINUTES = 10
MISCONCEPTION = (
    "A task's options mean the same on every pool, and Celery would warn if one did not. The "
    "gevent pool drops `soft_time_limit` without a word."
)
HINTS = (
    "Find the soft deadline on the timeline. What happened there?",
    "Nothing will raise `SoftTimeLimitExceeded` for you on gevent. You need one timer of your "
    "own, around the whole loop, that can interrupt a download.",
    "`gevent.Timeout` takes the exception to raise: "
    "`with gevent.Timeout(0.5, SoftTimeLimitExceeded):`.",
)
# Seconds that each page takes to download, by host.
_PAGE_DELAYS = {"quick": [0.004] * 4, "stuck": [0.004, 0.004, 3, 0.004], "steady": [0.2] * 8}


class ExerciseScenario:
    def __init__(self, rng: Random) -> None:
        self._pages = {
            host: [generate_token(rng, 2) for _ in delays] for host, delays in _PAGE_DELAYS.items()
        }

    def run(self, context: CheckContext) -> None:
        replies: dict[str, list[Reply]] = {
            url: [{"text": text, "delay": delay}]
            for host, delays in _PAGE_DELAYS.items()
            for url, text, delay in zip(_list_urls(host), self._pages[host], delays, strict=True)
        }
        with context.start_workers(replies=replies):
            context.send_task("collect", "third page hangs", _list_urls("stuck"))
            context.send_task("collect", "0.2 s a page", _list_urls("steady"))
            context.send_task("collect", "quick site", _list_urls("quick"))

    def evaluate_run(self, run: ScenarioRun) -> Iterator[Expectation]:
        stuck, steady, quick = map(run.get_job, ["third page hangs", "0.2 s a page", "quick site"])
        yield expect_limit(stuck, 1.25)
        yield expect_success(
            "A quick site gives every page", quick, quick.task.result, self._pages["quick"]
        )
        yield expect_success(
            "When a page hangs, the task succeeds with the pages before it",
            stuck,
            stuck.task.result,
            self._pages["stuck"][:2],
            "Something has to interrupt the download that hangs, and end the loop there.",
        )
        hint = "That was the hard limit, the backstop. The task needs a timer of its own at 0.5 s."
        yield expect_stop_within("It stops at 0.5 s", stuck, 0.5, hint)
        yield Expectation(
            "It does not give up early",
            (stuck.task.body_ran or 0) > 0.4,
            describe_job(stuck),
            "The task has 0.5 s. A page may take all that is left of it.",
            stuck.was_delayed_by_load(0.05),
        )
        # Two pages fit in 0.5 s. One more or one fewer is accepted.
        actual, pages = steady.task.result, self._pages["steady"]
        yield expect_success(
            "The 0.5 s is for all the pages together",
            steady,
            actual,
            actual if actual in (pages[:1], pages[:3]) else pages[:2],
            "A timeout for each page starts again with every page. Use one deadline for them all.",
        )


def _list_urls(host: str) -> list[str]:
    return [f"https://{host}.example/{index}" for index in range(len(_PAGE_DELAYS[host]))]
