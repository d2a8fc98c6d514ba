"""Run the sample tasks on shared workers, in an order that the machine's load cannot change."""

import contextlib
import os
from pathlib import Path

import lab
from lab.model import GREEN_POOLS

SAMPLES = Path(__file__).with_name("samples")
FAULTY, CORRECT = SAMPLES / "faulty.py", SAMPLES / "correct.py"
TIMEOUT_SECONDS = 60
# A delay of 0.1 s is enough for these, so a loaded machine can add them to any run.
LOAD_DEPENDENT_KINDS = {"loop-blocked", "starved", "outlived-limit"}

# The tasks of correct.py that reach a limit.
_PORTABLE_TASKS = [
    "stopped",
    "stopped_in_http",
    "except_exception",
    "cleanup_and_reraise",
    "reraised_by_name",
    "saved_and_raised_later",
    "quick_finally",
    "context_manager",
    "generator_closed_by_unwinding",
    "error_handled_in_cleanup",
    "subprocess_run",
    "idle_executor_threads",
    "calls_another_task",
    "unwound_through_many_blocks",
]
CORRECT_TASKS = {
    "gevent": [
        *_PORTABLE_TASKS,
        "own_timer_checked",
        "own_timer_silent",
        "own_timer_with_an_exception",
        "short_bursts",
        "child_killed",
    ],
    "prefork": [
        *_PORTABLE_TASKS,
        "soft_named",
        "soft_named_by_alias",
        "soft_named_in_a_tuple",
        "soft_named_then_replaced",
        "soft_with_slow_finally",
        "soft_autoretried",
    ],
}


def make_worker(pool, concurrency=None, *, guard=False):
    """Return a worker that loads `delayed_kill` on prefork. It needs `use_vendor_directory`."""
    options = ["--include=delayed_kill"] if pool == "prefork" else []
    return lab.Worker(pool, concurrency=concurrency, options=options, guard=guard)


def use_vendor_directory():
    """Return a context in which `--include` finds the modules in samples/site-packages."""
    return contextlib.chdir(SAMPLES / "site-packages")


@contextlib.contextmanager
def start_session(file, worker, **options):
    with (
        use_vendor_directory(),
        lab.workers(file, worker=worker, max_seconds=TIMEOUT_SECONDS, **options) as session,
    ):
        os.mkfifo(session.scratch("release.fifo"))
        yield session


def wait_for_run(session, condition):
    """Wait until `condition(run)` is true of the events so far."""
    controller = session._controller
    assert controller.wait_until(lambda: condition(controller.run), TIMEOUT_SECONDS)


def release_commands(session):
    """Unblock each `build_blocking_command` of faulty.py, and wait until the workers are idle."""
    descriptor = os.open(session.scratch("release.fifo"), os.O_RDWR)
    try:
        session.wait()
    finally:
        os.close(descriptor)


def cut_off(session):
    """Make the session exceed its `max_seconds` now."""
    session.app.first_sent_at -= TIMEOUT_SECONDS


def run_batches(file, worker, *batches, **options):
    """Run the tasks of each batch concurrently on one worker, one batch after another."""
    with start_session(file, worker, **options) as session:
        for task_names in batches:
            _run_batch(session, task_names)
    (outcome,) = session.report
    assert outcome.cut_off is None
    return outcome


def _run_batch(session, task_names):
    results = [session.task(name).delay() for name in task_names]
    for result in results:
        session.wait_until_started(result)
    attempts = [session._controller.run.task(result.id).attempts[0] for result in results]
    get_time = session._controller.recorder.event_log.get_time

    def has_subprocess(attempt):
        return any(child.kind == "subprocess" for child in attempt.children)

    def is_past_limit(attempt):
        # A body that blocks the event loop on a subprocess cannot stop before its release.
        if attempt.worker.pool in GREEN_POOLS and has_subprocess(attempt):
            return get_time() > attempt.first_deadline
        return attempt.stopped_at is not None

    wait_for_run(session, lambda _: all(map(is_past_limit, attempts)))
    if any(map(has_subprocess, attempts)):
        session.wait(0.3)  # The subprocesses outlive the limit by at least this.
    release_commands(session)


def get_findings(outcome, task_name):
    task = outcome.task(task_name)
    return [finding for finding in outcome.findings if task in {finding.task, *finding.also}]


def get_stable_kinds(findings):
    return {finding.kind for finding in findings} - LOAD_DEPENDENT_KINDS


def assert_finding_location(outcome, task_name, kind, function=None):
    """Assert that the task has one finding of `kind` at a `# here` line, and in `function`."""
    locations = [
        (finding.file, finding.function)
        for finding in get_findings(outcome, task_name)
        if finding.kind == kind and "# here" in finding.source
    ]
    assert locations == [(str(FAULTY), function or task_name)], str(lab.Report([outcome]))
