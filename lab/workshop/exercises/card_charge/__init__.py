"""An effect must happen once although its message is delivered twice."""

from collections.abc import Iterator
from dataclasses import replace
from random import Random

from lab.workshop.checking.expectations import Expectation, expect_success
from lab.workshop.checking.scenario import generate_token
lazy from lab.workshop.checking.context import CheckContext
lazy from lab.workshop.checking.scenario_run import Job, ScenarioRun

LESSON = "14-revoke-and-redelivery"
MINUTES = 12
MISCONCEPTION = (
    'A "done" flag, or the right acknowledgement setting, gives exactly once. A worker can die '
    "between the flag and the effect, in either order. Only the effect's owner can close that gap."
)
HINTS = (
    "The worker dies at two points: before the bank has one request, and after it has charged "
    "another but not yet replied. From inside the task, can you tell them apart?",
    "A flag set before the charge loses the first order, and one set after it doubles the second. "
    "Only the bank knows what it has charged.",
    "Pass `idempotency_key`. It must be the same on every delivery of one order, and differ "
    "between orders.",
)


class ExerciseScenario:
    def __init__(self, rng: Random) -> None:
        orders = [f"order-{generate_token(rng)}" for _ in range(4)]
        self._unsent_order, self._unanswered_order, *self._identical_orders = orders
        self._cents = rng.randrange(100, 10_000)

    def run(self, context: CheckContext) -> None:
        unsent, unanswered, cents = self._unsent_order, self._unanswered_order, self._cents
        first, second = self._identical_orders
        with context.start_workers(
            replies={unsent: [{"delay": 60}], unanswered: [{"reply_delay": 60}]}
        ):
            context.send_task("take_payment", "an order", first, "regular", cents)
            context.send_task("take_payment", "the same again", second, "regular", cents)
            context.wait_until_idle()
            context.send_task("take_payment", "killed after charge", unanswered, "visitor", cents)
            context.send_task("take_payment", "killed before charge", unsent, "guest", cents)
            if context.wait_for_calls(("charge", unsent), ("charge", unanswered)):
                context.wait_for_calls(("charged", unanswered))
            context.kill_worker()
            context.configure_services()
            context.redeliver_messages()

    def evaluate_run(self, run: ScenarioRun) -> Iterator[Expectation]:
        yield self._expect_paid(
            "Two orders alike are both charged",
            run.get_job("the same again"),
            self._identical_orders,
            "Each order is a payment of its own, even from one customer and for one amount.",
        )
        unsent_job = run.get_job("killed before charge")
        yield self._expect_paid(
            "An order is charged if the worker dies before the bank has it",
            unsent_job,
            [self._unsent_order],
            _choose_lost_order_hint(unsent_job),
        )
        yield self._expect_paid(
            "An order is charged once if the worker dies before the bank's reply",
            run.get_job("killed after charge"),
            [self._unanswered_order],
            _choose_double_charge_hint(run, self._unanswered_order),
        )
        yield Expectation(
            "Both payments were under way when the worker died",
            not run.record["wait_timed_out"],
            "They had not reached the bank after 2 s.",
            "The task must call `charge` without delay.",
            run.was_delayed_by_load(0.5),
        )

    def _expect_paid(self, description: str, job: Job, orders: list[str], hint: str) -> Expectation:
        payments = [item for order in orders for item in job.run.get_call_values("charged", order)]
        actual = {
            "charges": [payment["cents"] for payment in payments],
            "rows": [row for order in orders for row in job.run.get_rows(order)],
        }
        expected = {"charges": [self._cents] * len(orders), "rows": ["paid"] * len(orders)}
        expectation = expect_success(description, job, actual, expected, hint)
        return replace(expectation, may_be_load_related=_is_redelivery_unrecorded(job.run))


def _is_redelivery_unrecorded(run: ScenarioRun) -> bool:
    """Return whether the run ended before the new worker received every restored message."""
    new_worker = run.outcome.workers[-1]
    received_count = sum(attempt.worker is new_worker for attempt in run.outcome.attempts)
    return received_count < run.record["restored_message_count"]


def _choose_lost_order_hint(job: Job) -> str:
    if len(job.task.starts) > 1:
        return "The second delivery was skipped as done, though the first never reached the bank."
    return "The message was acknowledged before the work, so it died with the worker."


def _choose_double_charge_hint(run: ScenarioRun, order: str) -> str:
    if any(payment["key"] for payment in run.get_call_values("charged", order)):
        return "The two deliveries used different keys, so the bank saw two payments."
    return "The worker died after the charge and before it could record anything. Who else knows?"
