"""Each verdict, and each reason other than an overloaded machine."""

import pytest

from lab.analysis import KINDS
from tests.unit.model.record_builder import RecordBuilder
from tools.harness import ROOT
from tools.site.recordings import load_outcome

CUT_OFF = "The run was cut off after 3 s."
NO_ALL_CLEAR = "so this is no all-clear: it does not show what a timeout would do."


@pytest.fixture
def record():
    return RecordBuilder()


def get_verdict(record, **options):
    outcome = record.build(**options)
    return outcome.verdict, outcome.reason


def test_limit_that_stops_the_task_is_clean(record):
    record.start_task().time_out(1)
    assert get_verdict(record) == ("clean", None)


@pytest.mark.parametrize(
    ("hard", "fact"),
    [(1, "The limit was never reached"), (None, "With no time limit set, none was reached")],
)
def test_unreached_limit_is_clean_with_a_reason(record, hard, fact):
    record.start_task(hard=hard).succeed(0.99)
    assert get_verdict(record) == ("clean", f"{fact}, {NO_ALL_CLEAR}")


def test_complete_run_with_a_finding_has_no_reason(record):
    record.start_task().interrupt(1).drop(1).succeed(2)
    assert get_verdict(record) == ("findings", None)


def test_cut_off_run_is_inconclusive(record):
    record.start_task(hard=None)
    assert get_verdict(record, ended_at=3, cut_off=CUT_OFF) == ("inconclusive", CUT_OFF)


def test_cut_off_run_with_a_finding_reports_both(record):
    record.start_task().interrupt(1).drop(1)
    assert get_verdict(record, ended_at=3, cut_off=CUT_OFF) == ("findings", CUT_OFF)


def test_run_in_which_no_task_started_is_inconclusive(record):
    record.send_task().receive(1)
    assert get_verdict(record) == ("inconclusive", "No task started.")


@pytest.mark.parametrize("event", ["end", "close"])
def test_attempt_that_has_not_both_ended_and_closed_is_inconclusive(record, event):
    getattr(record.start_task(), event)(0.5)
    reason = "The record ends while a task is still in progress."
    assert get_verdict(record) == ("inconclusive", reason)


def test_attempt_needs_no_close_after_its_worker_exited(record):
    record.start_task().end(0.5)
    record.add_event("worker-exited", 0.6, worker="worker", code=0)
    assert record.build().verdict == "clean"


@pytest.mark.parametrize(("message", "cause"), [("'id'", "KeyError: 'id'"), ("", "KeyError")])
def test_crash_is_inconclusive(record, message, cause):
    record.start_task().end(0.1, "builtins.KeyError", message=message).close(0.1)
    reason = f"fetch crashed, and not from a limit: {cause}"
    assert get_verdict(record) == ("inconclusive", reason)


def test_crash_that_is_waiting_for_a_retry_names_its_cause(record):
    attempt = record.start_task().end(0.1, "celery.exceptions.TaskPredicate")
    attempt.store(0.1, "RETRY", "OSError", "refused").close(0.1)
    reason = "fetch crashed, and not from a limit: OSError: refused"
    assert get_verdict(record) == ("inconclusive", reason)


def test_crash_followed_by_a_successful_retry_is_clean(record):
    first = record.start_task().end(0.1, "builtins.KeyError").close(0.1)
    record.send_task(at=0.1, task_id=first.task_id, retries=1).receive(1).start(1).succeed(1.1)
    assert record.build().verdict == "clean"


@pytest.mark.parametrize("exception", ["celery.exceptions.TaskPredicate", "greenlet.GreenletExit"])
def test_control_flow_exception_is_not_a_crash(record, exception):
    record.start_task().end(0.1, exception).close(0.1)
    assert record.build().verdict == "clean"


def test_process_that_dies_without_a_limit_is_inconclusive():
    record = RecordBuilder("prefork")
    record.start_task().kill(0.5).close(0.5)
    assert get_verdict(record) == ("inconclusive", "The process that ran fetch died.")


def test_process_that_is_killed_by_a_limit_or_a_revoke_is_clean():
    record = RecordBuilder("prefork")
    record.start_task().report_limit(1).kill(1.1)
    record.start_task().store(0.5, "REVOKED").kill(0.5).close(0.5)
    assert get_verdict(record) == ("clean", None)


def test_findings_are_ordered_by_kind_and_not_by_time(record):
    record.start_task(soft=0.5).add_time_slice(0, 0.5).interrupt(1).drop(1).succeed(2)
    kinds = [finding.kind for finding in record.build().findings]
    assert kinds == ["timeout-swallowed", "loop-blocked", "limit-ignored"]


@pytest.mark.parametrize(
    ("case", "column", "kind", "source"),
    [
        ("bare-except", "gevent", "timeout-swallowed", "except:"),
        ("suppress", "prefork", "timeout-swallowed", "with contextlib.suppress("),
        ("soft-swallowed", "gevent+guard", "timeout-swallowed", "except Exception:"),
        ("retry-swallowed", "solo", "retry-swallowed", "except Exception:"),
        ("own-timeout", "gevent", "foreign-timeout", "time.sleep(3)"),
        ("regex", "gevent", "loop-blocked", "re.fullmatch("),
        ("sleep", "threads", "limit-ignored", "def fetch("),
        ("slow-finally", "gevent", "outlived-limit", "finally:"),
        ("child-greenlet", "gevent", "outlived-limit", "gevent.spawn("),
        ("cpu-loop", "gevent", "finished-but-failed", "def parse("),
        ("revoke-swallowed", "prefork", "state-changed", "def fetch("),
        ("starved-neighbour", "gevent", "starved", "burn(3)"),
    ],
)
def test_recorded_fault_is_reported_at_its_line(case, column, kind, source):
    outcome = load_outcome(case, column)
    (finding,) = (finding for finding in outcome.findings if finding.kind == kind)
    assert outcome.verdict == "findings"
    assert finding.source.startswith(source)


@pytest.mark.parametrize("column", ["gevent", "prefork", "gevent+guard"])
@pytest.mark.parametrize(
    "case", ["sleep", "except-exception", "cleanup-and-reraise", "sleep-briefly", "subprocess-run"]
)
def test_recorded_correct_code_is_clean(case, column):
    outcome = load_outcome(case, column)
    assert (outcome.verdict, outcome.reason) == ("clean", None)


@pytest.mark.parametrize("kind", KINDS)
def test_kind_refers_to_an_existing_lesson(kind):
    assert (ROOT / "notebooks" / f"{KINDS[kind].lesson}.ipynb").is_file()
