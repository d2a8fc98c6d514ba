"""`except Exception` swallows `Retry`."""

from collections.abc import Iterator
from random import Random

from lab.workshop.checking.expectations import Expectation, expect_success
from lab.workshop.checking.scenario import generate_token
from lab.workshop.services import Reply
lazy from lab.workshop.checking.context import CheckContext
lazy from lab.workshop.checking.scenario_run import Job, ScenarioRun

LESSON = "06-retry-is-an-exception"
MINUTES = 8
MISCONCEPTION = (
    "`retry()` is a request that takes effect if the task ends well. It sends the new message at "
    "once, and then raises an ordinary `Exception` to end this attempt."
)
HINTS = (
    "`self.retry()` does two things. On the timeline, which of them took effect?",
    "It sends the next attempt, then raises `Retry`, which is an `Exception`. When no tries are "
    "left it raises `MaxRetriesExceededError` instead, and that one you do want to catch.",
    "Import `Retry` from `celery.exceptions`, and put `except Retry: raise` above the broad "
    "handler.",
)
_REPLIES: dict[str, list[Reply]] = {
    "busy once": [{"status": 503}, {"status": 200}],
    "always busy": [{"status": 503}],
    "healthy": [{"status": 200}],
    "refusing": [{"refused": True}],
    "rejecting": [{"status": 400}],
}


class ExerciseScenario:
    def __init__(self, rng: Random) -> None:
        self._message = generate_token(rng)

    def run(self, context: CheckContext) -> None:
        replies: dict[str, list[Reply]] = {
            _get_url(partner): partner_replies for partner, partner_replies in _REPLIES.items()
        }
        with context.start_workers(replies=replies):
            for partner in _REPLIES:
                context.send_task("deliver", partner, _get_url(partner), self._message)

    def evaluate_run(self, run: ScenarioRun) -> Iterator[Expectation]:
        healthy, refusing, rejecting = map(run.get_job, ["healthy", "refusing", "rejecting"])
        busy_once, always_busy = run.get_job("busy once"), run.get_job("always busy")
        hint = "The message must still be posted, once."
        yield self._expect_result(
            "A healthy partner gets the message", healthy, 1, "delivered", hint
        )
        hint = "The handler has a job to do: other errors alert once, and are not tried again."
        yield self._expect_result(
            "A refused connection alerts and gives up", refusing, 1, "gave up", hint
        )
        yield self._expect_result("So does a 400", rejecting, 1, "gave up", hint)
        hint = _choose_retry_hint(busy_once)
        yield self._expect_result(
            "After one 503 it is delivered, with no alert", busy_once, 2, "delivered", hint
        )
        hint = (
            "When no tries are left, `retry()` raises something other than `Retry`. Who catches it?"
        )
        yield self._expect_result(
            "After three 503s it alerts once and gives up", always_busy, 3, "gave up", hint
        )

    def _expect_result(
        self, description: str, job: Job, request_count: int, result: str, hint: str
    ) -> Expectation:
        run, url = job.run, _get_url(job.label)
        messages = [self._message] if result == "delivered" else []
        # Each value is (actual, expected). The feedback shows only those that differ.
        comparisons: dict[str, tuple[object, object]] = {
            "tries": (len(run.get_call_values("post", url)), request_count),
            "alerts": (len(run.get_call_values("alerted", url)), 0 if messages else 1),
            "result": (job.task.result, result),
            "attempts that returned": (sum(attempt.finished for attempt in job.task.starts), 1),
            "received": (run.get_call_values("posted", url), messages),
        }
        differences = {name: pair for name, pair in comparisons.items() if pair[0] != pair[1]}
        actual = {name: pair[0] for name, pair in differences.items()}
        expected = {name: pair[1] for name, pair in differences.items()}
        return expect_success(description, job, actual, expected, hint, margin_seconds=1)


def _get_url(partner: str) -> str:
    return f"https://{partner.replace(' ', '-')}.example/"


def _choose_retry_hint(job: Job) -> str:
    url = _get_url(job.label)
    if job.task.state == "RETRY":
        return "The retry is set for later than the checker waits. Keep the delay at 0.1 s."
    if len(job.run.get_call_values("post", url)) < 2:
        return "A 503 means that the partner is busy for now. It must still be tried again."
    if job.run.get_call_values("alerted", url):
        return (
            "The retry was sent, and yet this attempt went on to the alert. How did it get there?"
        )
    return (
        "The first attempt has to end in `Retry`. Once SUCCESS is stored, later results are lost."
    )
