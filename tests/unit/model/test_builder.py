"""Events are folded into tasks, attempts and workers."""

import pytest

import lab
from lab.model import Frame, InconsistentRecordError, find_application_frame
from tests.unit.model.record_builder import (
    CELERY_FRAME,
    HANDLER_FRAME,
    LIBRARY_FRAME,
    WORK_FRAME,
    RecordBuilder,
)
from tools.site.recordings import load_outcome


@pytest.fixture
def record():
    return RecordBuilder()


def test_times_count_from_the_first_message(record):
    attempt = record.send_task(at=100).receive(100.5).start(101, hard=5)
    attempt.add_effect(102, "saved").end(103).store(103.5, "SUCCESS").close(104)
    run = record.build()
    (attempt,) = run.attempts
    assert (attempt.sent_at, attempt.received_at, attempt.started_at) == (0, 0.5, 1)
    assert (attempt.get_deadline("hard"), attempt.get_deadline("soft")) == (6, None)
    assert (run.main.waited, run.body_ran, run.result_after, run.ended_at) == (1, 2, 2.5, 4)
    assert (run.state, run.finished, run.effects) == ("SUCCESS", True, ["saved"])


def test_run_without_a_task_has_empty_attributes(record):
    run = record.build()
    assert (run.state, run.states, run.body_ran, run.result_after) == ("PENDING", [], None, None)


def test_unconfirmed_write_is_not_a_stored_state(record):
    attempt = record.start_task().end(0.5)
    record.add_event("writing", 0.5, id=attempt.task_id, write="lost", state="SUCCESS")
    assert record.build().states == []


def test_writes_are_ordered_by_their_start(record):
    attempt = record.start_task().store(2, "SUCCESS")
    record.add_event("writing", 1, id=attempt.task_id, write="slow", state="REVOKED")
    record.add_event("written", 3, write="slow")
    assert record.build().states == ["REVOKED", "SUCCESS"]


def test_result_after_ignores_states_that_are_not_final(record):
    record.start_task().store(0.1, "STARTED").succeed(0.5)
    assert record.build().result_after == 0.5


def test_retry_is_a_second_attempt_of_the_same_task(record):
    first = record.start_task().end(0.1, "celery.exceptions.Retry")
    retry = record.send_task(at=0.1, due_at=1, task_id=first.task_id, retries=1)
    retry.receive(0.2).start(1.25).succeed(2)
    (task,) = record.build().tasks
    assert [(attempt.retries, attempt.waited) for attempt in task.attempts] == [(0, 0), (1, 0.25)]
    assert (task.body_ran, task.finished) == (0.1, True)


def test_redelivery_is_an_attempt_that_was_never_sent(record):
    record.start_task().redeliver().receive(2).start(2)
    assert [attempt.sent_at for attempt in record.build().main.attempts] == [0, 2]


def test_repeated_requeue_adds_one_pending_attempt(record):
    record.start_task().add_event("requeued", 1).add_event("requeued", 1.1)
    attempts = record.build().main.attempts
    assert [(attempt.sent_at, attempt.started_at) for attempt in attempts] == [(0, 0), (1, None)]


def test_chain_step_that_was_never_sent_has_its_name(record):
    record.send_task().receive(0, steps={"next-id": "tasks.parse"})
    record.add_event("hook", 1, id="next-id", name="task_failure")
    assert record.build().task("parse").id == "next-id"


@pytest.mark.parametrize("signal", ["task_revoked", "task_unknown"])
def test_signal_closes_an_attempt_that_never_started(record, signal):
    record.add_event("hook", 1, id=record.send_task().task_id, name=signal)
    assert record.build().attempts[0].closed_at == 1


def test_effect_outside_a_body_belongs_to_the_run(record):
    record.start_task().succeed(0.1)
    record.add_event("effect", 0.2, attempt=None, label="alert")
    record.add_event("mark", 0.3, label="deploy")
    run = record.build()
    assert (run.effects, run.loose_effects, run.marks) == ([], [(0.2, "alert")], [(0.3, "deploy")])


@pytest.mark.parametrize(("limit_at", "role"), [(1, "hard"), (2, "terminate")])
def test_sigterm_is_the_hard_limit_only_after_the_limit_was_reported(limit_at, role):
    record = RecordBuilder("prefork")
    record.start_task().report_limit(limit_at).interrupt(1.5, "terminate", "SystemExit")
    assert record.build().attempts[0].interrupts[0].role == role


def test_body_stops_when_its_process_ends():
    record = RecordBuilder("prefork")
    record.start_task().spawn(0, None, "thread").spawn(0, None, "subprocess").kill(1.5).kill(1.7)
    (attempt,) = record.build(ended_at=3).attempts
    assert (attempt.died, attempt.stopped_at, attempt.cut_at) == (True, 1.5, None)
    assert list(map(attempt.get_child_end, attempt.children)) == [1.5, None]


def test_running_body_and_its_time_slice_end_with_the_run(record):
    record.start_task().add_sample(1, 0.5, WORK_FRAME, since=0.25)
    (attempt,) = record.build(ended_at=3).attempts
    assert (attempt.cut_at, attempt.duration, attempt.finished) == (3, 3, False)
    assert attempt.time_slices == [(0.25, 3, -1)]


def test_worker_failure_and_exit_are_recorded(record):
    record.start_task()
    record.add_event("worker-failed", 1, worker="worker", message="ImportError")
    record.add_event("worker-exited", 2, worker="worker", code=1)
    run = record.build()
    (worker,) = run.workers
    assert (worker.failure, worker.exit_code, worker.exited_at) == ("ImportError", 1, 2)
    assert run.attempts[0].died


def test_stack_at_limit_is_the_first_sample_after_the_deadline(record):
    attempt = record.start_task().add_sample(0.9, 0.1, LIBRARY_FRAME)
    attempt.add_sample(1.1, 0.1, CELERY_FRAME, HANDLER_FRAME).time_out(2)
    assert record.build().attempts[0].stack_at_limit == (Frame(*HANDLER_FRAME, "except:"),)


@pytest.mark.parametrize(
    ("stack", "expected"),
    [
        ([HANDLER_FRAME, WORK_FRAME, LIBRARY_FRAME], WORK_FRAME),
        ([LIBRARY_FRAME, CELERY_FRAME], LIBRARY_FRAME),
        ([], None),
    ],
)
def test_application_frame_is_the_innermost_of_the_users_code(stack, expected):
    frames = tuple(Frame(*row) for row in stack)
    assert find_application_frame(frames) == (expected and Frame(*expected))


def test_undefined_reference_names_the_event(record):
    record.add_event("closed", 0, attempt=99)
    with pytest.raises(InconsistentRecordError, match=r"event 2 \(closed\) .* reference: 99"):
        record.build()


def test_unknown_task_name_suggests_a_close_one():
    with pytest.raises(
        lab.LabError, match=r"No task named 'pars' in this run\. Did you mean parse"
    ):
        load_outcome("starved-neighbour", "gevent").task("pars")
