"""Ctrl-C while a run is being set up or cleaned up."""

import shutil
import threading

import pytest

import lab
from lab.runner.services import redis_server
from tests.integration.runner import faults


@pytest.mark.parametrize(
    ("module", "name"), [(shutil, "rmtree"), (redis_server, "delete_prefixed_keys")]
)
def test_interrupted_cleanup_is_completed(monkeypatch, module, name):
    lab.run("quick")
    original = getattr(module, name)

    def interrupt_once(*args, **kwargs):
        monkeypatch.setattr(module, name, original)
        raise KeyboardInterrupt

    monkeypatch.setattr(module, name, interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        lab.run("quick")
    faults.assert_runs_are_cleaned_up()


def test_polling_thread_ends_if_setup_is_interrupted(monkeypatch):
    original_start, threads = threading.Thread.start, []

    def start_and_interrupt(thread):
        original_start(thread)
        if thread.name == "lab":
            threads.append(thread)
            raise KeyboardInterrupt

    monkeypatch.setattr(threading.Thread, "start", start_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        lab.run("quick")
    assert [thread.is_alive() for thread in threads] == [False]
    faults.assert_runs_are_cleaned_up()
