"""What an essay's run shows at a glance: whether the limit held, and the evidence."""

from html import escape
from itertools import groupby
from typing import Literal, NamedTuple

from lab.rendering import formatting
from lab.report import Outcome
from tools.site.explorer import STOP_TOLERANCE_SECONDS

# Half of the shortest time by which a CPU-bound phase of the puzzle delays the timer.
_MAX_TIMER_DELAY_SECONDS = 0.05


class Result(NamedTuple):
    # The suffix of a CSS class in explorer.css.
    status: Literal["held", "wrong", "ignored", "plain"]
    label: str


STOPPED_ON_TIME = Result("held", "Stopped on time")
STOPPED_LATE = Result("wrong", "Stopped late")
NOT_STOPPED = Result("wrong", "Not stopped")
FALSE_SUCCESS = Result("wrong", "False SUCCESS")
LIMIT_IGNORED = Result("ignored", "Limit ignored")
FINISHED_IN_TIME = Result("plain", "Finished in time")


def classify_outcome(outcome: Outcome) -> Result:
    attempt = outcome.main.starts[0]
    if not outcome.limit_reached:
        return FINISHED_IN_TIME
    if outcome.state == "SUCCESS":
        return FALSE_SUCCESS if attempt.limit_interrupts else LIMIT_IGNORED
    if not (attempt.escaped or attempt.died):
        return NOT_STOPPED
    deadline = attempt.get_deadline("hard") or attempt.get_deadline("soft") or 0
    is_on_time = (attempt.stopped_at or 0) <= deadline + STOP_TOLERANCE_SECONDS
    return STOPPED_ON_TIME if is_on_time else STOPPED_LATE


def render_result(outcome: Outcome) -> str:
    """Return the result's label, with the duration, the stored states and the side effects."""
    result = classify_outcome(outcome)
    fields = {
        "Ran for": formatting.format_seconds(outcome.body_ran),
        "Celery stored": ", then ".join(state for state, _ in groupby(outcome.states)),
        "Side effects": ", ".join(outcome.effects) or "none",
    }
    items = "".join(
        f"<div><dt>{name}</dt> <dd>{escape(value)}</dd></div> " for name, value in fields.items()
    )
    return (
        f'<div class="lab-result lab-{result.status}">'
        f'<strong class="lab-verdict">{result.label}</strong> <dl>{items}</dl></div>'
    )


def render_puzzle_feedback(outcome: Outcome) -> str:
    """Return what the puzzle says about one deadline: a hint, or why it is a solution."""
    result, attempt = classify_outcome(outcome), outcome.main.starts[0]
    if result == FINISHED_IN_TIME:
        return "The task finished before its limit, so this SUCCESS is true. Try another deadline."
    raised_at = attempt.hard_raised_at or 0
    is_late = raised_at - (attempt.first_deadline or 0) > _MAX_TIMER_DELAY_SECONDS
    if result == FALSE_SUCCESS and is_late:
        return (
            "<strong>Solved.</strong> The limit passed outside any <code>try</code>, but the "
            "timer could fire only at the next wait. The order shipped with no fraud check."
        )
    if result == FALSE_SUCCESS:
        return (
            "<strong>Solved.</strong> The order shipped with no fraud check. Now do it with a "
            "deadline that passes outside any <code>try</code>."
        )
    if is_late:
        return (
            "The limit passed inside a <code>try</code> with a bare "
            "<code>except:</code>, and still this is a FAILURE. Where was the timeout raised?"
        )
    return "Nothing swallowed the timeout, so this FAILURE is true. Try another deadline."
