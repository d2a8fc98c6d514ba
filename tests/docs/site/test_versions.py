"""The claims of docs/versions.md, against the recordings that its tables show."""

from importlib.metadata import version

import pytest

from lab import cases
from tools.site import case_groups, recordings, versions


def get_values_by_release(case, pool, field):
    return [
        versions.get_compared_fields(outcome)[field]
        for outcome in versions.load_outcomes(case, pool)
    ]


def test_recordings_have_the_documented_releases_and_the_installed_one():
    for name in case_groups.VERSIONED_CASES:
        releases = [
            outcome.environment["celery"] for outcome in recordings.load_report("versions", name)
        ]
        assert releases == ["5.2.7", "5.6.3", version("celery")] * 2
    assert versions.load_outcomes("sleep", "gevent")[0].environment["gevent"] == "22.10.2"


@pytest.mark.parametrize("pool", case_groups.VERSIONED_POOLS)
def test_the_core_cases_have_the_same_outcome_on_every_release(pool):
    for name in cases.CORE:
        assert len(set(get_values_by_release(name, pool, "Body"))) == 1
        assert len(set(get_values_by_release(name, pool, "Stored"))) == 1


def test_on_failure_is_called_only_on_the_newest_release():
    assert get_values_by_release("failure-hook", "gevent", "Hooks") == [
        "none",
        "none",
        "on_failure, task_failure",
    ]
    assert get_values_by_release("failure-hook", "prefork", "Hooks") == [
        "task_failure",
        "task_failure",
        "on_failure, task_failure ×2",
    ]
    for pool in case_groups.VERSIONED_POOLS:
        alert_counts = [
            len(outcome.loose_effects) for outcome in versions.load_outcomes("failure-hook", pool)
        ]
        assert alert_counts == [0, 0, 1]


def test_revoke_stops_a_gevent_task_except_on_the_oldest_release():
    assert get_values_by_release("revoke", "gevent", "Stored") == [
        "SUCCESS",
        "REVOKED ×2",
        "REVOKED",
    ]
    assert get_values_by_release("revoke", "prefork", "Stored") == [
        "REVOKED",
        "REVOKED ×2",
        "REVOKED",
    ]
    assert [outcome.finished for outcome in versions.load_outcomes("revoke", "gevent")] == [
        True,
        False,
        False,
    ]


def test_prefork_always_stores_failure_twice():
    assert (
        get_values_by_release("sleep", "prefork", "Stored")
        == ["FAILURE (TimeLimitExceeded) ×2"] * 3
    )


def test_only_differences_are_marked():
    tables = versions.render_tables()
    assert "<mark>≠ SUCCESS</mark>" in tables
    assert "<mark>≠ FAILURE" not in tables
