"""A misspelled route, a bare `except:` and a repeated insert, each hiding or feeding another."""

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

LESSON = "17-diagnose-your-own-task"
MINUTES = 25
MISCONCEPTION = (
    "An incident has one cause, and the tasks that report SUCCESS can be ruled out. Here the "
    "damage is mostly in tasks that succeeded, and fixing one fault leaves the symptoms in place."
)
HINTS = (
    "Start with the two logs. What did the prefork worker do all night? What should it have done?",
    "Compare the key in `task_routes` with the tasks' names. Then find the gap in the gevent "
    "worker's log: what happened to the downloads that were under way?",
    'The log calls some pages "gone" that are not. What else can end up in that handler? And '
    "when a timeout does, does `SecondChance` hear of it?",
    "A task can fail after its row is in. What does the second crawl then do to the table? "
    "`save` replaces a row, where `insert` adds one.",
)
_MISSING_URL = "site/old"
_HUGE_URL = "site/archive"


class ExerciseScenario:
    def __init__(self, rng: Random) -> None:
        self._texts = {
            f"site/{page}": " ".join(generate_token(rng, 2) for _ in range(3))
            for page in ("pricing", "team", "news", "about", "archive")
        }
        self._urls = [_MISSING_URL, *self._texts]

    def run(self, context: CheckContext) -> None:
        replies: dict[str, list[Reply]] = {
            url: [{"text": text}] for url, text in self._texts.items()
        }
        slow_reply: Reply = {"text": self._texts["site/news"], "delay": SLOW_STEP_SECONDS}
        replies["site/news"].insert(0, slow_reply)
        replies["site/team"].insert(0, {"refused": True})
        replies["site/about"][0]["delay"] = 0.25
        for url in self._urls:
            replies[_get_search_url(url)] = [{"status": 200}]
        replies[_get_search_url("site/pricing")].insert(0, {"refused": True})
        costs = {self._texts[_HUGE_URL]: SLOW_STEP_SECONDS}
        with context.start_workers(prefork=True, replies=replies, costs=costs):
            for url in self._urls:
                if url == "site/about":
                    # This must be the only download in progress when the huge page is parsed.
                    context.wait_until_idle()
                context.send_task("fetch_page", f"{url!r}, 1", url, 1)

    def evaluate_run(self, run: ScenarioRun) -> Iterator[Expectation]:
        yield from expect_pools(run, "There is a route to the prefork worker. Does it match?")
        yield from expect_limits(run, _HUGE_URL, self._texts[_HUGE_URL])
        rows = {url: run.get_rows(url) for url in self._urls if url != _HUGE_URL}
        words = {url: self._texts.get(url, "").split() for url in rows}
        yield _expect_no_urls(
            "Every row has its page's real words",
            "Stored with the wrong words",
            [url for url in rows if any(row != words[url] for row in rows[url])],
            "Only a 404 means that a page is gone. What else is being taken for one?",
        )
        yield _expect_no_urls(
            "No page has two rows",
            "Stored more than once",
            [url for url in rows if len(rows[url]) > 1],
            "A task can fail after its effect. Whatever runs again must be safe to repeat.",
        )
        announced_urls = {
            url for url in rows if run.get_call_values("posted", _get_search_url(url))
        }
        yield _expect_no_urls(
            "Every page is stored and announced, even after one failure",
            "Missing from the table or from the search service",
            [url for url in rows if not rows[url] or url not in announced_urls],
            "A page still needs its second chance after a failure, and a 404 still needs its row.",
            # Load can make a page's second crawl time out, but cannot make a row incorrect.
            may_be_load_related=run.was_delayed_by_load(0.3),
        )


def _get_search_url(url: str) -> str:
    return f"https://search.example/?changed={url}"


def _expect_no_urls(
    description: str, fault: str, urls: list[str], hint: str, *, may_be_load_related: bool = False
) -> Expectation:
    observed = f"{fault}: {', '.join(urls)}."
    return Expectation(description, not urls, observed, hint, may_be_load_related)
