import json
import signal

import pytest
from kombu.transport.redis import Channel

import lab
from lab.polling import wait_until
from tests.lessons.helpers import read_cell
from tools.harness.baseline_worker import BaselineWorker

pytestmark = pytest.mark.slow

CORES_BY_CELL = {"terminate": 1}

SHORT_VISIBILITY_TIMEOUT = {
    "broker_transport_options": {
        "visibility_timeout": 1,
        "unacked_restore_interval": 1,
        "unacked_restore_throttle": 1,
    }
}


def test_terminate_on_gevent_stops_only_the_io_bound_task(lesson):
    waits, computes, catches = lesson["terminate"].report.tasks
    assert lesson["terminate"].answers == ["Two"]
    assert (waits.states, waits.effects) == (["REVOKED"], [])
    assert waits.starts[0].exception == "GreenletExit"
    assert computes.state == "REVOKED"
    assert computes.starts[0].effects[0].at < computes.writes[0].at
    assert (catches.states, catches.effects) == (["REVOKED", "SUCCESS"], ["report sent"])
    assert "gevent.kill(greenlet)" in lesson["terminate-source"].text


def test_restart_discards_the_revocation(lesson):
    run = lesson["restart"].report
    assert lesson["restart"].answers == ["Yes"]
    assert (run.states[0], run.state) == ("REVOKED", "SUCCESS")
    assert run.main.writes[0].at < run.workers[0].exited_at
    assert run.main.starts[0].worker is run.workers[1]
    assert run.main.starts[0].started_at >= 3.9


def test_statedb_persists_the_revocation(lesson):
    run = lesson["statedb"].report
    assert (run.state, run.main.starts) == ("REVOKED", [])
    assert run.main.writes[-1].at > run.workers[0].exited_at
    assert run.ended_at > 4


def test_messages_are_redelivered_after_the_visibility_timeout(lesson):
    report, reminder = lesson["visibility"].report.tasks
    assert lesson["visibility"].answers == ["More than once", "More than once"]
    assert report.starts[1].started_at < report.starts[0].ended_at
    assert all(attempt.started_at >= 2.9 for attempt in reminder.starts)
    assert set(report.states + reminder.states) == {"SUCCESS"}
    assert "self.visibility_timeout" in lesson["sweep-source"].text
    assert Channel.visibility_timeout == 3600
    assert Channel.unacked_restore_interval * Channel.unacked_restore_throttle == 100


def test_unacknowledged_timeout_is_redelivered_indefinitely(lesson):
    starts = lesson["loop"].report.main.starts
    assert lesson["loop"].answers == ["Until someone stops it"]
    assert {attempt.retries for attempt in starts} == {0}
    assert "requeue=True" in lesson["loop-source"].text


def test_chord_fails_only_after_its_last_header_task_ends(lesson):
    run = lesson["chord"].report
    quick, late, slow = run.named("fetch")
    (body,) = (task for task in run.tasks if task.exception == "ChordError")
    assert [quick.effects, late.effects, slow.effects] == [["page saved"], [], ["page saved"]]
    assert late.exception == "TimeLimitExceeded"
    assert (body.state, body.starts) == ("FAILURE", [])
    assert late.writes[0].at < slow.starts[0].ended_at < body.writes[0].at


def test_idempotent_side_effect_happens_once(lesson):
    run = lesson["once"].report
    assert len(run.effects) == len(run.main.starts) > 1
    assert run.effects.count("report saved") == 1


def test_prefork_revocation_and_default_acknowledgment_after_a_timeout(define_tasks):
    not_terminated, computes, catches, times_out = define_tasks("""
        import time

        @app.task
        def not_terminated():
            scratch("not_terminated").touch()
            while not scratch("release").exists():
                time.sleep(0.01)

        @app.task
        def computes():
            scratch("computes").touch()
            burn(60)

        @app.task
        def catches():
            try:
                scratch("catches").touch()
                time.sleep(60)
            except:
                time.sleep(0.5)
            effect("report sent")

        @app.task(acks_late=True, time_limit=0.5)
        def times_out():
            time.sleep(60)
    """)
    with lab.workers(worker=lab.Worker("prefork", concurrency=4)) as live:
        for task in not_terminated, computes, catches:
            result = task.delay()
            assert wait_until(live.scratch(task.__name__).exists, 60)
            terminate = task is not not_terminated
            assert live.control.revoke(
                result.id, terminate=terminate, reply=True, limit=1, timeout=60
            )
        live.scratch("release").touch()
        times_out.delay()
    not_terminated, computes, catches, times_out = live.report.tasks
    assert not_terminated.states == ["SUCCESS"]
    assert (computes.state, computes.finished) == ("REVOKED", False)
    assert (catches.state, catches.effects) == ("SUCCESS", ["report sent"])
    assert (times_out.state, len(times_out.attempts)) == ("FAILURE", 1)
    assert not times_out.attempts[0].requeued


def test_killed_worker_does_not_persist_revocations(define_tasks, tmp_path):
    send = define_tasks("""
        @app.task
        def send():
            effect("report sent")
    """)
    worker = lab.Worker("prefork", concurrency=1, options=[f"--statedb={tmp_path}/state"])
    with lab.workers(worker=worker, config=SHORT_VISIBILITY_TIMEOUT) as live:
        result = send.apply_async(countdown=1.5)
        live.control.revoke(result.id, reply=True, limit=1, timeout=60)
        live.signal("worker", signal.SIGKILL)
        live.wait_for_exit("worker")
        live.start("worker")
        live.wait_until_started(result)
    assert (live.report.states[0], live.report.effects[0]) == ("REVOKED", "report sent")


def test_worker_restores_messages_of_queues_that_it_does_not_serve(define_tasks):
    fetch = define_tasks("""
        import time

        @app.task(acks_late=True)
        def fetch():
            while not scratch("release").exists():
                time.sleep(0.01)
    """)
    # A gevent worker with free slots restores no messages, so the prefork worker restores this.
    with lab.workers(fetch="gevent", other="prefork", config=SHORT_VISIBILITY_TIMEOUT) as live:
        live.wait_until_started(fetch.delay(), times=2)
        live.scratch("release").touch()
    assert [attempt.worker.name for attempt in live.report.main.starts[:2]] == ["fetch", "fetch"]


def wait_until_subscribed(app, name):
    """A worker logs "ready" a moment before it subscribes to remote control."""
    assert wait_until(lambda: app.control.ping([name], timeout=0.25), 60)


@pytest.mark.cores(1)
def test_new_worker_copies_revocations_from_its_peers(tmp_path):
    file = tmp_path / "nothing.py"
    file.touch()
    with BaselineWorker(file, "solo", options=["--hostname=old@lab"]) as old:
        wait_until_subscribed(old.app, "old@lab")
        old.app.control.revoke("revoked-id", reply=True, limit=1, timeout=60)
        same_broker = {key: old.app.conf[key] for key in ("broker_url", "broker_transport_options")}
        env = {"BASELINE_CONFIG": json.dumps(same_broker)}
        with BaselineWorker(file, "solo", options=["--hostname=new@lab"], env=env):
            wait_until_subscribed(old.app, "new@lab")
            revoked = old.app.control.inspect(["new@lab"], timeout=60).revoked()
    assert revoked == {"new@lab": ["revoked-id"]}


def test_threads_pool_does_not_requeue_the_task(define_tasks):
    config = {"task_acks_on_failure_or_timeout": False}
    task = define_tasks(read_cell(14, "poison"))
    run = lab.run(task, pool="threads", config=config, max_seconds=3)
    assert (len(run.main.starts), run.finished) == (1, False)
