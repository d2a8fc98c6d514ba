"""Start the guard when a worker starts."""

import atexit
import os
from typing import Any

import gevent
from celery import bootsteps, signals

from .. import __version__
from . import registry
from .blocked_loop import BlockedLoopLog
from .children import track_children
from .deadlines import HEARTBEAT_SECONDS
from .frames import CodeScope
from .ignored_limits import log_ignored_limits
from .loops import LoopInterrupter
from .pool_adapter import PoolAdapter
from .regex import RegexInterrupter
from .timeout_log import logger
from .watchdog import Watchdog


class GuardStep(bootsteps.Step):
    def __init__(self, consumer: Any, **options: Any) -> None:
        from celery.concurrency.gevent import TaskPool

        super().__init__(consumer, **options)
        if not isinstance(consumer.pool, TaskPool):
            log_ignored_limits(consumer.app, consumer.pool)
            return
        settings = consumer.app.time_limit_guard_settings
        PoolAdapter(consumer, **settings)
        track_children()
        os.register_at_fork(after_in_child=registry.clear_executions)
        self._start_watchdog(CodeScope("", settings["protect"], settings["interruptible"]))
        logger.info(
            "Time limit guard %s is on, with a grace of %ss", __version__, settings["grace"]
        )

    def _start_watchdog(self, default_scope: CodeScope) -> None:
        hub = gevent.get_hub()
        blocked_loop_log = BlockedLoopLog(hub, default_scope)

        def on_heartbeat() -> None:
            registry.start_timers()
            blocked_loop_log.on_heartbeat()

        self._heartbeat = hub.loop.timer(HEARTBEAT_SECONDS, HEARTBEAT_SECONDS, ref=False)
        self._heartbeat.start(on_heartbeat)
        try:
            loops = LoopInterrupter()
        except RuntimeError as error:
            logger.warning(
                "The guard cannot interrupt CPU-bound loops: %s. Limits are raised only where a "
                "task yields, and a task that ends after its hard limit still fails.",
                error,
            )
            watchdog = Watchdog(blocked_loop_log, None, None)
        else:
            watchdog = Watchdog(blocked_loop_log, loops, RegexInterrupter(loops))
        signals.worker_shutdown.connect(watchdog.stop, weak=False)
        atexit.register(watchdog.stop)
        registry.wake_watchdog = watchdog.wake
        watchdog.start()
