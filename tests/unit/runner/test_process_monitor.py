"""Which task's subprocess each process counts for, on a simulated process table and clock."""

from types import SimpleNamespace

import pytest

from lab.model import Child
from lab.runner.processes import process_tree
from lab.runner.processes.process_monitor import ProcessMonitor

WORKER_PID = 1


class Simulation:
    def __init__(self):
        self.now, self.processes, self.ended_keys = 0, {}, []
        self.builder = SimpleNamespace(children_by_key={}, processes_by_pid={WORKER_PID: None})
        self.monitor = ProcessMonitor(self.builder, self)

    def get_time(self):
        return self.now

    def emit(self, event):
        self.ended_keys.append(event["child"])

    def set_process(self, pid, parent_pid, command="sleep"):
        self.processes[pid] = SimpleNamespace(
            pid=pid, ppid=lambda: parent_pid, cmdline=lambda: [command]
        )

    def announce_child(self, key, pid):
        self.builder.children_by_key[key] = Child(key, "subprocess", self.now, (), False, pid)

    def check_after_a_second(self):
        self.now += 1
        self.monitor.check_task_subprocesses([0])
        return self.ended_keys


@pytest.fixture
def simulation(monkeypatch):
    simulation = Simulation()
    monkeypatch.setattr(process_tree, "is_alive", simulation.processes.__contains__)
    monkeypatch.setattr(process_tree, "find_descendants", lambda _: simulation.processes.values())
    return simulation


def test_grandchild_found_before_its_parent_is_announced_keeps_that_parent_running(simulation):
    simulation.set_process(10, WORKER_PID)
    simulation.announce_child("other task", 10)
    simulation.set_process(20, WORKER_PID)
    simulation.set_process(21, 20)
    simulation.check_after_a_second()
    simulation.announce_child("shell", 20)
    simulation.check_after_a_second()
    del simulation.processes[10], simulation.processes[20]
    simulation.set_process(21, 0)
    assert simulation.check_after_a_second() == ["other task"]
    del simulation.processes[21]
    assert simulation.check_after_a_second() == ["other task", "shell"]


@pytest.mark.parametrize(("command", "expected"), [("sleep", []), ("resource_tracker", ["system"])])
def test_process_without_an_announced_pid_counts_for_the_latest_child(
    simulation, command, expected
):
    simulation.announce_child("system", None)
    simulation.set_process(10, WORKER_PID, command)
    assert simulation.check_after_a_second() == expected
