"""The groups in which the site lists the reference cases."""

from lab import cases

# For each group, its cases and the number of the lesson that explains each.
CASE_GROUPS = {
    "Waiting": {"quick": 1, "sleep": 1, "soft-limit": 5, "soft-then-hard": 5, "deadline-check": 5},
    "Not waiting": {
        "cpu-loop": 1,
        "starved-neighbour": 3,
        "sleep-zero": 7,
        "sleep-briefly": 7,
        "regex": 7,
        "c-call": 13,
        "ignore-result": 9,
    },
    "Handlers": {
        "except-exception": 4,
        "bare-except": 4,
        "outer-except-timeout": 4,
        "suppress": 4,
        "try-until-it-works": 4,
        "cleanup-and-reraise": 4,
        "slow-finally": 4,
        "finally-return": 10,
        "replaced-error": 10,
        "soft-swallowed": 5,
    },
    "The task's own timer": {
        "own-timeout": 11,
        "own-timeout-catches-limit": 11,
        "own-timeout-as-error": 11,
    },
    "Work that the task starts": {
        "child-greenlet": 12,
        "thread-pool": 12,
        "subprocess-run": 12,
        "subprocess-popen": 12,
    },
    "Retries, hooks and revoking": {
        "retry-swallowed": 6,
        "autoretry": 6,
        "failure-hook": 9,
        "revoke": 14,
        "revoke-swallowed": 14,
    },
}
CPU_BOUND_CASES = frozenset(CASE_GROUPS["Not waiting"]) - {"c-call"}

VERSIONED_CASES = (*cases.CORE, "failure-hook", "revoke", "revoke-swallowed")
VERSIONED_POOLS = ("gevent", "prefork")
OLDER_RELEASES = ("celery-5.2", "celery-5.6")
