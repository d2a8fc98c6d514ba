"""Which frames are interrupted, with real `sys.monitoring` events and a simulated clock.

`take_sample` stands for the watchdog thread. Each call advances the clock by 10 ms.
"""

import itertools
import sys
from types import SimpleNamespace

import pytest
from greenlet import getcurrent

from celery_timeout_agent.guard import loops, registry
from celery_timeout_agent.guard.frames import CodeScope, walk_stack


class Interrupted(BaseException):
    pass


@pytest.fixture
def interrupter():
    interrupter = loops.LoopInterrupter()
    yield interrupter
    interrupter.retain_watches(set())
    sys.monitoring.free_tool_id(interrupter._tool_id)


@pytest.fixture
def run_overdue(monkeypatch, interrupter):
    """Run `body` as an overdue task. Return the name of the interrupted function, or None."""
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(loops, "monotonic", lambda: clock.now)
    monkeypatch.setattr(loops, "process_time", lambda: clock.now)

    def interrupt_loop(frame, line):
        raise Interrupted(frame.f_code.co_name)

    def run_overdue(body):
        base = sys._getframe()
        execution = SimpleNamespace(
            scope=CodeScope("", (), ()),
            deadlines=SimpleNamespace(is_hard_raised=False),
            get_stack=lambda frame: list(walk_stack(frame, base)),
            interrupt_loop=interrupt_loop,
        )
        monkeypatch.setitem(registry.executions, getcurrent(), execution)

        def take_sample():
            clock.now += 0.01
            interrupter.take_sample(getcurrent(), execution, execution.get_stack(sys._getframe(1)))

        try:
            body(take_sample)
        except Interrupted as interrupt:
            return str(interrupt)

    return run_overdue


def test_checkpoint_that_is_disabled_after_its_resume_is_enabled_again(run_overdue, interrupter):
    def run_body(take_sample):
        execution = registry.executions[getcurrent()]
        interrupt_loop, execution.interrupt_loop = execution.interrupt_loop, lambda *_: None
        for index in range(20):
            if index == 10:
                # The watchdog has consumed the pause before the checkpoint was disabled.
                interrupter._paused_code_ids.clear()
                execution.interrupt_loop = interrupt_loop
            take_sample()
            if index >= 10:
                interrupter.retain_watches({id(getcurrent())})

    assert run_overdue(run_body) == "run_body"


def test_short_function_completes_however_often_it_is_called(run_overdue):
    def run_short_loop(take_sample):
        for _ in range(2):
            take_sample()

    def run_body(take_sample):
        list(map(run_short_loop, [take_sample] * 20))
        for _ in range(2):
            pass

    assert run_overdue(run_body) == "run_body"


def test_long_running_callee_is_interrupted(run_overdue):
    def run_long_loop(take_sample):
        for _ in range(10):
            take_sample()

    assert run_overdue(lambda take_sample: run_long_loop(take_sample)) == "run_long_loop"


def test_end_of_except_block_is_not_a_loop(run_overdue):
    def run_body(take_sample):
        take_sample(), take_sample(), take_sample(), take_sample(), take_sample()
        try:
            raise KeyError
        except KeyError:
            take_sample()
        take_sample(), take_sample(), take_sample()
        if take_sample():
            take_sample()

    assert run_overdue(run_body) is None


def test_recursion_is_interrupted(run_overdue):
    def recurse(take_sample, depth=20):
        take_sample()
        return depth and recurse(take_sample, depth - 1)

    def branch(take_sample, depth=6):
        take_sample()
        return depth and branch(take_sample, depth - 1) + branch(take_sample, depth - 1)

    assert run_overdue(recurse) is None  # Each frame calls the next while it is still new.
    assert run_overdue(branch) == "branch"


def generate_ids(take_sample):
    for number in itertools.count():
        take_sample()
        yield number


def test_generator_survives_a_consumer_that_has_its_own_loop(run_overdue):
    generators = []

    def run_body(take_sample):
        generators.append(generate_ids(take_sample))
        for _ in range(20):
            next(generators[0])

    assert run_overdue(run_body) == "run_body"
    assert generators[0].gi_suspended


def test_generator_is_interrupted_if_its_consumer_has_no_checkpoint(run_overdue):
    name = run_overdue(lambda take_sample: sum(itertools.islice(generate_ids(take_sample), 20)))
    assert name == "generate_ids"


def test_tool_ids_that_are_taken_are_reported(monkeypatch):
    monkeypatch.setattr(sys.monitoring, "get_tool", lambda tool_id: "profiler")
    with pytest.raises(RuntimeError, match=r"other tools use the sys.monitoring ids \[3, 4, 5\]"):
        loops.LoopInterrupter()
