"""Log, at start-up, the time limits that the worker's pool does not enforce."""

from typing import Any

from .timeout_log import logger

# By the module of the pool's class. The guard enforces both limits on gevent.
_POOLS_WITHOUT_LIMITS = {
    "celery.concurrency.solo": "solo",
    "celery.concurrency.thread": "threads",
    "celery.concurrency.eventlet": "eventlet",
}
_MAX_LISTED_COUNT = 20


def log_ignored_limits(app: Any, pool: Any) -> None:
    pool_name = _POOLS_WITHOUT_LIMITS.get(type(pool).__module__)
    if pool_name is None:
        return
    worker_limits = {
        "time_limit": pool.options.get("timeout"),
        "soft_time_limit": pool.options.get("soft_timeout"),
    }
    limits = [f"{key}={value} of the worker" for key, value in worker_limits.items() if value]
    for name, task in sorted(app.tasks.items()):
        for key in worker_limits:
            value = getattr(task, key)
            if value and value != worker_limits[key]:
                limits.append(f"{key}={value} of {name}")
    if limits:
        unlisted_count = len(limits) - _MAX_LISTED_COUNT
        logger.warning(
            "The %s pool ignores these time limits: %s%s. Use the prefork or the gevent pool.",
            pool_name,
            ", ".join(limits[:_MAX_LISTED_COUNT]),
            f" and {unlisted_count} more" if unlisted_count > 0 else "",
            extra={"guard_event": "limits-ignored", "pool": pool_name, "limits": limits},
        )
