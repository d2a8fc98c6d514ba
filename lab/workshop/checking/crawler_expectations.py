"""The expectations that both crawler exercises share, for any division of the work into tasks."""

import math
from collections.abc import Iterator

from lab.model import Attempt
from lab.rendering import formatting
from lab.workshop.checking.expectations import Expectation, get_enforced_limits
lazy from lab.workshop.checking.scenario_run import ScenarioRun

LIMIT_SECONDS = 0.5
# How long the huge page takes to parse, and the slow site to respond.
SLOW_STEP_SECONDS = 1.0


def expect_pools(run: ScenarioRun, parse_hint: str) -> Iterator[Expectation]:
    yield Expectation(
        "Downloads run on gevent",
        run.are_all_calls_on_gevent("download"),
        "A download ran in another process.",
        "A download would hold a whole prefork process while it waits. Move only the parsing.",
    )
    gevent_parse_count = run.count_gevent_calls("parse")
    yield Expectation(
        "No parse runs on gevent",
        gevent_parse_count == 0,
        f"{gevent_parse_count} of {run.count_calls('parse')} parses ran in the gevent worker.",
        parse_hint,
    )


def expect_limits(run: ScenarioRun, huge_url: str, huge_text: str) -> Iterator[Expectation]:
    attempts = [attempt for attempt in run.outcome.attempts if attempt.started_at is not None]
    was_delayed = run.was_delayed_by_load(LIMIT_SECONDS / 2)
    observations = [
        f"{attempt.task.short_name} ran under {formatting.format_limits(attempt)}."
        for attempt in filter(_overran_without_limit, attempts)
    ]
    yield Expectation(
        f"Every slow step runs under a {LIMIT_SECONDS:g} s limit",
        not observations,
        observations[0] if observations else "",
        "Each task has only its own limit, and on gevent it must be a hard one.",
        was_delayed,
    )
    calls, rows = run.get_call_kinds(huge_text), run.get_rows(huge_url)
    failed_on_prefork = any(
        attempt.worker and attempt.worker.pool == "prefork" and attempt.task.state == "FAILURE"
        for attempt in attempts
    )
    yield Expectation(
        "The huge page's parse is stopped, stores nothing and is a FAILURE",
        "parse" in calls and "computed" not in calls and not rows and failed_on_prefork,
        f"Parses begun: {calls.count('parse')}. Finished: {calls.count('computed')}. "
        f"Rows: {len(rows)}. Failures on prefork: {'some' if failed_on_prefork else 'none'}.",
        "Every page must be given to `parse`, and a parse that runs out of time must fail.",
        was_delayed,
    )


def _overran_without_limit(attempt: Attempt) -> bool:
    # A limit that is too high may never be reached, so this tests the duration.
    limit = min(get_enforced_limits(attempt), default=math.inf)
    return (attempt.duration or 0) > LIMIT_SECONDS and limit > LIMIT_SECONDS
