"""Build the record of a run from events with exact times, to test a rule at its threshold."""

import itertools

from lab.report import Outcome

TASK_FRAME = ["tasks.py", 10, "fetch", False]
WORK_FRAME = ["tasks.py", 12, "fetch", False]
HANDLER_FRAME = ["tasks.py", 13, "fetch", False]
OUTER_HANDLER_FRAME = ["tasks.py", 20, "fetch", False]
LIBRARY_FRAME = ["/env/site-packages/vendor.py", 5, "get", True]
CELERY_FRAME = ["/env/site-packages/celery/app/autoretry.py", 40, "run", True]
_SOURCES = {"tasks.py:10": "def fetch():", "tasks.py:12": "work()", "tasks.py:13": "except:"}
_ENFORCED_LIMITS = {"prefork": ["soft", "hard"], "gevent": ["hard"]}


class RecordBuilder:
    """Starts with one ready worker, named `worker`. The first task must be sent at time 0."""

    def __init__(self, pool="gevent", *, guarded=False, backend_latency_ms=0):
        self.events = []
        self.backend_latency_ms = backend_latency_ms
        self.ids = itertools.count(1)
        self.worker_pids = {}
        self.prefork_workers = set()
        self.add_worker("worker", pool, guarded=guarded)

    def add_event(self, kind, at, **fields):
        self.events.append({"kind": kind, "t": at, **fields})

    def add_worker(self, name, pool, *, guarded=False):
        pid = self.worker_pids[name] = next(self.ids)
        if pool == "prefork":
            self.prefork_workers.add(name)
        metadata = {"frame": TASK_FRAME, "options": {}, "queue": "celery"}
        self.add_event("worker-launched", -1, worker=name, pool=pool)
        self.add_event(
            "worker-ready",
            -1,
            worker=name,
            pid=pid,
            pool=pool,
            guarded=guarded,
            enforces=_ENFORCED_LIMITS.get("prefork" if guarded else pool, []),
            concurrency=2,
            queues=["celery"],
            tasks={"fetch": metadata},
            aliases={},
            versions={"python": "3.15.0", "celery": "5.7.0", "gevent": "26.1.0"},
        )

    def add_stall(self, started_at, ended_at):
        self.add_event("stall", ended_at, seconds=ended_at - started_at)

    def add_cpu_wait(self, started_at, ended_at, worker="worker"):
        self.add_event("cpu-wait", ended_at, worker=worker, seconds=ended_at - started_at)

    def send_task(self, name="fetch", at=0, *, due_at=None, task_id=None, retries=0, args="()"):
        attempt = AttemptBuilder(self, name, task_id or f"task-{next(self.ids)}", retries)
        fields = {"id": attempt.task_id, "name": name, "retries": retries, "arguments": args}
        self.add_event("sent", at, queue="celery", due=at if due_at is None else due_at, **fields)
        return attempt

    def start_task(self, name="fetch", at=0, **options):
        """Send a task at time 0, and start it at `at`. See `AttemptBuilder.start`."""
        return (
            self.send_task(name).receive(at, options.pop("worker", "worker")).start(at, **options)
        )

    def build_record(self, ended_at=None, cut_off=None):
        events = sorted(self.events, key=lambda event: event["t"])
        events.append({"kind": "end", "t": ended_at or events[-1]["t"]})
        return {
            "target": "tasks.py:fetch",
            "server": "Redis 8.0.0",
            "backend_latency_ms": self.backend_latency_ms,
            "cut_off": cut_off,
            "sources": _SOURCES,
            "logs": {},
            "events": events,
        }

    def build(self, ended_at=None, cut_off=None):
        return Outcome(self.build_record(ended_at, cut_off))


class AttemptBuilder:
    """Adds the events of one attempt. Each method takes the event's time and returns `self`."""

    def __init__(self, record, name, task_id, retries):
        self.record, self.name, self.task_id, self.retries = record, name, task_id, retries
        self.number = next(record.ids)
        self.message_id = f"message-{self.number}"
        self.interrupt_count = 0

    def add_event(self, kind, at, **fields):
        self.record.add_event(kind, at, attempt=self.number, **fields)
        return self

    def redeliver(self):
        """Return the builder of another attempt for the same message."""
        attempt = AttemptBuilder(self.record, self.name, self.task_id, self.retries)
        attempt.message_id = self.message_id
        return attempt

    def receive(self, at, worker="worker", **fields):
        self.worker = worker
        fields |= {"id": self.task_id, "name": self.name, "retries": self.retries}
        return self.add_event("received", at, worker=worker, message=self.message_id, **fields)

    def start(self, at, *, hard=1, soft=None):
        self.pid = self.record.worker_pids[self.worker]
        if self.worker in self.record.prefork_workers:
            self.pid = next(self.record.ids)
            self.record.add_event("process-started", -1, worker=self.worker, pid=self.pid)
        return self.add_event("started", at, pid=self.pid, timer=at, soft=soft, hard=hard)

    def interrupt(self, at, role="hard", exception="Timeout"):
        self.interrupt_count += 1
        return self.add_event("raised", at, role=role, exception=exception, stack=[WORK_FRAME])

    def handle(self, at, frame=HANDLER_FRAME):
        """A handler for the latest interrupt is running."""
        return self._add_catch("handling", at, frame, self.interrupt_count - 1, False, True)

    def drop(self, at, frame=HANDLER_FRAME, *, index=0, named=False, may_reraise=False):
        """A handler for the interrupt at `index` has ended without re-raising."""
        return self._add_catch("dropped", at, frame, index, named, may_reraise)

    def _add_catch(self, kind, at, frame, index, named, may_reraise):
        fields = {"interrupt": index, "handler": frame, "named": named, "may_reraise": may_reraise}
        return self.add_event(kind, at, **fields)

    def end(self, at, exception=None, *, message="", interrupt=None):
        """The body returns, or raises `exception`, which is a qualified class name."""
        if exception is None:
            return self.add_event("ended", at)
        return self.add_event(
            "ended",
            at,
            exception=exception.rpartition(".")[2],
            lineage=[exception, "builtins.BaseException"],
            message=message,
            stack=[WORK_FRAME, LIBRARY_FRAME],
            interrupt=interrupt,
        )

    def store(self, at, state, exception=None, message=""):
        write_id = f"write-{next(self.record.ids)}"
        error = {"exception": exception, "message": message} if exception else {}
        self.record.add_event("writing", at, id=self.task_id, write=write_id, state=state, **error)
        self.record.add_event("written", at, write=write_id)
        return self

    def close(self, at):
        return self.add_event("closed", at)

    def succeed(self, at):
        return self.end(at).store(at, "SUCCESS").close(at)

    def report_limit(self, at):
        """Celery's callback for the hard limit stores the failure."""
        self.add_event("limit", at, soft=False, seconds=1)
        return self.store(at, "FAILURE", "TimeLimitExceeded").close(at)

    def propagate(self, at):
        """The latest interrupt ends the body, and Celery reports the hard limit."""
        self.end(at, "gevent.timeout.Timeout", interrupt=self.interrupt_count - 1)
        return self.report_limit(at)

    def time_out(self, at):
        return self.interrupt(at).propagate(at)

    def kill(self, at):
        self.record.add_event("process-ended", at, pid=self.pid, killed=True)
        return self

    def add_effect(self, at, label):
        return self.add_event("effect", at, label=label)

    def add_time_slice(self, started_at, ended_at, iteration=None):
        row = [self.number, started_at, ended_at, iteration or next(self.record.ids)]
        self.record.add_event("turns", ended_at, turns=[row])
        return self

    def add_sample(self, at, seconds, *stack, since=0):
        return self.add_event("holding", at, since=since, seconds=seconds, stack=list(stack))

    def spawn(self, at, ended_at, kind="greenlet", *, background=False):
        """Start a child. It never reports its end if `ended_at` is None."""
        key = f"child-{next(self.record.ids)}"
        fields = {"child": key, "what": kind, "background": background, "pid": None}
        self.add_event("spawned", at, stack=[WORK_FRAME, LIBRARY_FRAME], **fields)
        if ended_at is not None:
            self.record.add_event("child-ended", ended_at, child=key)
        return self
