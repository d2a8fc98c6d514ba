"""Run tasks under the guard on a simulated clock and event loop.

Tasks run in real greenlets. Nothing sleeps, and neither gevent's hub nor the watchdog is started.
"""

import functools
import sys
import textwrap
from dataclasses import dataclass, field
from types import SimpleNamespace

import gevent
import greenlet
from celery import Celery
from celery.concurrency.gevent import TaskPool

from celery_timeout_agent import guard
from celery_timeout_agent.guard import execution, interrupts, registry
from celery_timeout_agent.guard.pool_adapter import PoolAdapter

ITERATION_SECONDS = 0.01


def compile_function(module_name, source, file=None):
    """Return the function `run` from `source`, as if the installed `module_name` defined it."""
    namespace = {"__name__": module_name}
    file = file or f"/venv/site-packages/{module_name}.py"
    exec(compile(textwrap.dedent(source), file, "exec"), namespace)
    return namespace["run"]


def call_through(module_name, function, *args, file=None):
    return compile_function(module_name, "def run(call, args): call(*args)", file)(function, args)


trace_task = compile_function(
    "celery.app.trace",
    """
    def run(task, body, before_start, after_body, *_):
        if before_start:
            before_start()
        try:
            result = task.run(body)
        except Exception as error:
            return type(error).__name__
        if after_body:
            after_body()
        return result
    """,
)
apply_target = compile_function(
    "celery.concurrency.base", "def run(target, args, kwargs, done): done(target(*args, **kwargs))"
)


class FakeTimer:
    def __init__(self, simulation, delay):
        self.simulation, self.due_at = simulation, simulation.now + delay

    def start(self, callback, update=False):
        self.callback = callback
        self.simulation.timers.append(self)

    def close(self):
        if self in self.simulation.timers:
            self.simulation.timers.remove(self)


@dataclass
class Outcome:
    """What the guard did with one task. Each entry starts with the simulated time."""

    interrupts: list = field(default_factory=list)
    reports: list = field(default_factory=list)
    greenlet: object = None


class Simulation:
    """A gevent worker whose clock starts at 0, and advances only in the methods below."""

    def __init__(self, monkeypatch):
        self.now = 0.0
        self.timers = []
        self.discarded_greenlets = []
        loop = SimpleNamespace(timer=lambda delay, priority: FakeTimer(self, delay))
        fake_gevent = SimpleNamespace(
            Timeout=gevent.Timeout,
            get_hub=lambda: SimpleNamespace(loop=loop),
            spawn=self._spawn,
            spawn_raw=self._spawn,
        )
        monkeypatch.setattr(execution, "monotonic", lambda: self.now)
        monkeypatch.setattr(execution, "gevent", fake_gevent)
        monkeypatch.setattr(execution, "WaitWatcher", lambda *_: None)
        monkeypatch.setattr(interrupts, "_listeners", [self._record_interrupt])
        # The guard tells waits apart by the module of the innermost frame.
        self.sleep = self._create_wait("gevent.hub")
        self.wait_for_lock = self._create_wait("gevent.thread")

    def start_worker(self, task_limits=(None, None), worker_limits=(None, None), **guard_options):
        """Install the guard on an app with one task. Limits are `(hard, soft)` pairs."""
        app = Celery(set_as_current=False, fixups=[])

        @app.task(name="task", shared=False, lazy=False)
        def call_body(body):
            return body()

        self.task = call_body
        self.task.time_limit, self.task.soft_time_limit = self._startup_limits = task_limits
        self.pool = TaskPool(1, app=app, timeout=worker_limits[0], soft_timeout=worker_limits[1])
        self.pool.on_apply = self._apply_in_greenlet
        self.pool._pool = SimpleNamespace(discard=self.discarded_greenlets.append)
        consumer = SimpleNamespace(app=app, pool=self.pool, update_strategies=lambda: None)
        guard.install(app, **guard_options)
        PoolAdapter(consumer, **app.time_limit_guard_settings)
        consumer.update_strategies()

    def run_task(self, body, *, hard=None, soft=None, before_start=None, after_body=None):
        """Run `body` as a task with the call's `hard` and `soft` limits, until no timer is left."""
        outcome = self._outcome = Outcome()

        def report(kind, value):
            outcome.reports.append((round(self.now, 3), kind, value))

        self.pool.on_apply(
            functools.partial(trace_task, self.task, body, before_start, after_body),
            ("task", "task-id", {"timelimit": (hard, soft)}),
            {},
            correlation_id="task-id",
            # Celery passes the call's limits, or else those that the task had at startup.
            timeout=hard or self._startup_limits[0],
            soft_timeout=soft or self._startup_limits[1],
            callback=lambda result: report("result", result),
            error_callback=lambda info: report("error", repr(info.exception.exc)),
            timeout_callback=lambda is_soft, limit: report("soft" if is_soft else "hard", limit),
        )
        registry.start_timers()
        while self.timers:
            timer = min(self.timers, key=lambda timer: timer.due_at)
            timer.close()
            self.now = max(self.now, timer.due_at)
            assert self.now < 1000, "The guard still sets timers after 1000 simulated seconds"
            timer.callback()
        return outcome

    def compute(self, seconds):
        """Run a long-running loop of application code, with a checkpoint at each iteration."""
        current, frame = registry.executions[greenlet.getcurrent()], sys._getframe()
        for _ in range(round(seconds / ITERATION_SECONDS)):
            self.now = round(self.now + ITERATION_SECONDS, 6)
            if current.is_overdue(self.now):
                current.deadlines.running_seconds += ITERATION_SECONDS
                current.interrupt_loop(frame, frame.f_lineno)

    def block(self, seconds):
        """Run for `seconds` without a checkpoint, under the watchdog's observation."""
        current = registry.executions[greenlet.getcurrent()]
        self.now += seconds
        current.record_stack(current.get_stack(sys._getframe(1)), self.now, is_running=True)

    def schedule_blocking_neighbor(self, start_at, seconds):
        def block_loop():
            self.now += seconds

        FakeTimer(self, start_at - self.now).start(block_loop)

    def _create_wait(self, module_name):
        source = """
            def run(create_timer, getcurrent, hub):
                def wait(seconds):
                    timer = create_timer(seconds)
                    timer.start(getcurrent().switch)
                    try:
                        hub.switch()
                    finally:
                        timer.close()
                return wait
        """
        return compile_function(module_name, source)(
            lambda seconds: FakeTimer(self, seconds), greenlet.getcurrent, greenlet.getcurrent()
        )

    def _spawn(self, function, *args):
        FakeTimer(self, 0).start(lambda: function(*args))

    def _apply_in_greenlet(self, target, args, kwargs, callback, **options):
        self.pool_options = options
        task_greenlet = greenlet.greenlet(
            functools.partial(apply_target, target, args, kwargs, callback)
        )
        if hasattr(self, "_outcome"):
            self._outcome.greenlet = task_greenlet
        task_greenlet.switch()

    def _record_interrupt(self, task_greenlet, exception):
        kind = "hard" if isinstance(exception, guard.HardTimeLimit) else "soft"
        self._outcome.interrupts.append((round(self.now, 3), kind))
