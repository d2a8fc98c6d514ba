"""A live run with many events and unusual text is recorded, rendered, saved and loaded."""

import pytest

import lab

MARKUP = "<b>$a$[x]&"


@pytest.fixture
def report(define_tasks):
    failing_task, short_task, yielding_task = define_tasks(f"""
        import gevent

        @app.task(name={MARKUP!r})
        def fail(text):
            effect(text)
            raise ValueError(text)

        @app.task
        def short():
            pass

        @app.task
        def yielding():
            for _ in range(2000):
                gevent.idle()
    """)
    with lab.workers(backend_latency=0, max_seconds=60) as session:
        failing_task.delay(MARKUP)
        yielding_task.delay()
        for _ in range(200):
            short_task.delay()
    return session.report


def test_every_event_is_recorded_and_survives_saving(report, tmp_path):
    assert (report.main.name, report.effects) == (MARKUP, [MARKUP])
    assert report.main.writes[0].message == MARKUP
    assert len(report.task("yielding").starts[0].time_slices) > 2000
    assert "202 tasks: 201 SUCCESS, 1 FAILURE (ValueError)" in report.timeline().description
    report.save(tmp_path / "run.json")
    assert lab.load(tmp_path / "run.json").to_json() == report.to_json()
