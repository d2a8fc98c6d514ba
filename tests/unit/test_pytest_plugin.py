"""The `celery_lab` fixture on recorded runs, with the command's side called in this process."""

import functools
import json
import sys

import pytest

import lab
from celery_timeout_agent.testing import client
from celery_timeout_agent.testing.errors import FixtureError
from lab import api
from lab.cli import pytest_request
from tools.site.recordings import load_outcome


@pytest.fixture(autouse=True)
def requested_options(monkeypatch):
    """The options of the latest call of `lab.run`."""
    requested_options = {}

    @functools.wraps(api.run)
    def load_report(case, progress, **options):
        requested_options.update(options)
        pools = [getattr(pool, "pool", pool) for pool in options["pool"]]
        return lab.Report(load_outcome(case, pool) for pool in pools)

    def call_command(command, message, progress):
        request = json.loads(client._serialize_request(message))
        return json.loads(json.dumps(pytest_request.run_request(command[-1:], request)))

    monkeypatch.setattr(api, "run", load_report)
    monkeypatch.setattr(client, "_call_command", call_command)
    return requested_options


def test_report_is_returned_if_every_pool_stops_the_task(celery_lab):
    report = celery_lab.assert_stops("sleep", pool=["gevent", "prefork"], within=1.5)
    assert [outcome.pool for outcome in report] == ["gevent", "prefork"]


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("cpu-loop", "On gevent, the task was still working after 3.0"),
        ("subprocess-popen", "the task was still working"),
        ("quick", "On prefork, no limit stopped the task. The limit was never reached"),
    ],
)
def test_failure_names_the_pool_and_the_cause(celery_lab, case, message):
    with pytest.raises(AssertionError, match=message):
        celery_lab.assert_stops(case, pool=["prefork", "gevent"], within=1.5)


def test_options_reach_the_run_unchanged(celery_lab, requested_options):
    options = {
        "pool": ["prefork", lab.Worker("gevent", concurrency=3, options=["-E"], guard=True)],
        "args": ["é", 1],
        "config": {"task_acks_late": True},
        "sweep": 2,
    }
    celery_lab.assert_stops("sleep", within=1.5, **options)
    assert requested_options == options | {"max_seconds": 3.5, "python": sys.executable}


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("sleep", {"within": "1.5"}, "within must be a number"),
        ("sleep", {"within": None}, "within must be a number"),
        ("sleep", {"within": 1, "timelimit": 1}, "Did you mean time_limit"),
        ("sleep", {"within": 1, "pool": {"concurency": 1}}, "Did you mean concurrency"),
        ("sleep", {"within": 1, "args": [object()]}, "args must be JSON data"),
        (len, {"within": 1}, "a worker must be able to import it"),
    ],
)
def test_bad_input_raises_lab_error(celery_lab, target, options, message):
    with pytest.raises(lab.LabError, match=message):
        celery_lab.assert_stops(target, **options)


def test_report_without_the_lab_agrees_with_the_labs_own(celery_lab):
    pools = ["prefork", "gevent"]
    full_report = celery_lab.run("bare-except", pool=pools)
    report = client.CeleryLab().run("bare-except", pool=pools)
    assert isinstance(full_report, lab.Report)
    assert (len(report), str(report)) == (2, str(full_report))
    names = "pool state states exception result finished effects verdict reason kinds log"
    for name in [*names.split(), "limit_reached"]:
        assert getattr(report["gevent"], name) == getattr(full_report[1], name)
    for name in "kind", "file", "line", "function", "source", "message", "advice":
        assert getattr(report[1].findings[0], name) == getattr(full_report[1].findings[0], name)
    with pytest.raises(AttributeError, match="Pick one"):
        _ = report.state
    with pytest.raises(AttributeError, match="Without the lab"):
        report.timeline()


def test_missing_command_is_reported_with_the_way_to_install_it(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(client.sysconfig, "get_path", lambda name: str(tmp_path))
    with pytest.raises(FixtureError, match=r"not on PATH.*uv tool install --python 3\.15"):
        client.CeleryLab().run("sleep")
