"""Each claim of docs/index.md, against the recordings that its figures show."""

import ast
import fnmatch
import inspect
import re

import pytest
from celery.concurrency import gevent as gevent_pool
from celery.exceptions import SoftTimeLimitExceeded
from gevent import Timeout

from lab.model import find_application_frame
from tools.harness import ROOT
from tools.site import recordings
from tools.site.essay import results
from tools.site.essay.experiments import (
    COMBINATIONS,
    CONTROLS,
    PUZZLE_DEADLINES,
    PUZZLE_PHASES,
    PUZZLE_POSITIONS,
)
from tools.site.essay.store import load_outcome

MARKDOWN = (ROOT / "docs" / "index.md").read_text("utf-8")
PROSE = " ".join(re.sub(r"[*`]", "", MARKDOWN.replace("&nbsp;", " ")).split())
FULL, EMPTY = ["full report sent"], ["empty report sent"]


def assert_essay_says(*quotations):
    assert [quotation for quotation in quotations if quotation not in PROSE] == []


def load_matching(pattern):
    names = fnmatch.filter(COMBINATIONS, pattern)
    assert names
    return [load_outcome(name) for name in names]


def assert_outcome(name, result, seconds, state, effects):
    outcome = load_outcome(name)
    assert results.classify_outcome(outcome) == result
    assert seconds - 0.05 <= outcome.body_ran <= seconds + 0.3
    assert (outcome.state, outcome.effects) == (state, effects)


def get_interrupts(name):
    return load_outcome(name).main.starts[0].limit_interrupts


def get_interrupted_line(name):
    (interrupt,) = get_interrupts(name)
    return find_application_frame(interrupt.stack).source


def test_the_opening_task_finishes_late_and_is_a_failure():
    assert_essay_says(
        "had a 1 s limit. It ran for 3 s and sent its report", "Then Celery called it a FAILURE"
    )
    assert_outcome("cpu-none-hard-gevent", results.NOT_STOPPED, 3, "FAILURE", FULL)
    outcome = load_outcome("cpu-none-hard-gevent")
    assert outcome.main.starts[0].hard_limit == 1
    assert outcome.main.writes[0].at > outcome.main.starts[0].ended_at
    assert_essay_says("delays each reply from Redis by 2 ms")
    assert {outcome.backend_latency_ms for outcome in load_matching("*")} == {2}


def test_a_waiting_task_is_stopped_by_an_exception_that_propagates_to_celery():
    assert_essay_says("After 1 s the loop raises Timeout inside the task, at the line where it is")
    assert_outcome("io-none-hard-gevent", results.STOPPED_ON_TIME, 1, "FAILURE", [])
    outcome = load_outcome("io-none-hard-gevent")
    attempt = outcome.main.starts[0]
    assert attempt.escaped.exception == "Timeout"
    assert "SALES_API" in get_interrupted_line("io-none-hard-gevent")
    assert_essay_says("out of build_report, out of send_report", "Only then does Celery store")
    functions = [frame.function for frame in attempt.escaped.stack if not frame.library]
    assert functions == ["send_report", "build_report"]
    assert outcome.main.writes[0].at > attempt.ended_at
    assert outcome.workers[0].exited_at is None


def test_the_excerpt_of_celery_is_its_installed_source():
    (excerpt,) = re.findall(r"```python\n(.*?)```", MARKDOWN, re.DOTALL)
    installed = ast.parse(inspect.getsource(gevent_pool.apply_timeout)).body[0].body[-1]
    trimmed = re.sub(r"apply_target\(.*\)", "apply_target(...)", ast.unparse(installed))
    assert ast.unparse(ast.parse(excerpt)) == trimmed


def test_an_overdue_timer_fires_at_the_next_wait():
    assert_essay_says(
        "CPU, then I/O is stopped at 2 s. The traceback points at the call to the mail"
    )
    assert_outcome("mixed-none-hard-gevent", results.STOPPED_LATE, 2, "FAILURE", [])
    assert "MAIL_API" in get_interrupted_line("mixed-none-hard-gevent")


@pytest.mark.parametrize("workload", ["cpu", "c"])
def test_a_task_that_never_yields_finishes_and_is_a_failure(workload):
    assert_essay_says("finished work is recorded as a FAILURE", "The C call ends the same way")
    name = f"{workload}-none-hard-gevent"
    assert_outcome(name, results.NOT_STOPPED, 3, "FAILURE", FULL)
    assert load_outcome(name).kinds == {"loop-blocked", "finished-but-failed"}
    assert get_interrupts(name) == []


def test_except_exception_and_a_reraise_let_the_hard_limit_through():
    assert_essay_says("it is harmless here", "Cleaning up and re-raising is fine too")
    assert Timeout.__bases__ == KeyboardInterrupt.__bases__ == (BaseException,)
    assert_outcome("io-exception-hard-gevent", results.STOPPED_ON_TIME, 1, "FAILURE", [])
    assert_outcome("io-reraise-hard-gevent", results.STOPPED_ON_TIME, 1, "FAILURE", ["cleaned up"])


@pytest.mark.parametrize("handler", ["bare", "finally"])
def test_a_swallowed_timeout_is_a_false_success(handler):
    assert_essay_says("the timer fires only once", "it runs for 3 s, mails an empty report")
    name = f"io-{handler}-hard-gevent"
    assert_outcome(name, results.FALSE_SUCCESS, 3, "SUCCESS", EMPTY)
    assert len(get_interrupts(name)) == 1
    assert load_outcome(name).kinds == {"timeout-swallowed"}
    assert "task_failure" not in [hook.name for hook in load_outcome(name).main.hooks]


def test_prefork_raises_system_exit_and_then_kills():
    assert_essay_says("raises SystemExit in the task", "alive 0.1 s later, it gets SIGKILL")
    assert_outcome("cpu-none-hard-prefork", results.STOPPED_ON_TIME, 1, "FAILURE", [])
    assert [item.exception for item in get_interrupts("cpu-none-hard-prefork")] == ["SystemExit"]
    attempt = load_outcome("io-bare-hard-prefork").main.starts[0]
    assert attempt.died
    assert attempt.stopped_at - attempt.hard_raised_at == pytest.approx(0.1, abs=0.08)


def test_threads_solo_and_eventlet_ignore_every_limit():
    assert_essay_says("accepts the limit and ignores it, and so do the solo and eventlet pools")
    outcomes = load_matching("*-threads")
    assert {tuple(outcome.effects) for outcome in outcomes} == {tuple(FULL)}
    outcomes += [
        recordings.load_outcome(case, pool)
        for case in ("sleep", "cpu-loop", "soft-limit")
        for pool in ("solo", "eventlet")
    ]
    assert set(map(results.classify_outcome, outcomes)) == {results.LIMIT_IGNORED}


def test_the_guard_raises_inside_a_python_loop():
    assert_essay_says("raises the timeout inside your Python loop")
    assert_outcome("cpu-none-hard-guard", results.STOPPED_ON_TIME, 1, "FAILURE", [])
    assert re.match(r"for page|burn\(", get_interrupted_line("cpu-none-hard-guard"))


def test_except_exception_swallows_a_soft_limit():
    assert_essay_says("which is an ordinary Exception", "No kill follows")
    assert issubclass(SoftTimeLimitExceeded, Exception)
    assert_outcome("io-exception-hard-prefork", results.STOPPED_ON_TIME, 1, "FAILURE", [])
    assert_outcome("io-exception-soft-prefork", results.FALSE_SUCCESS, 3, "SUCCESS", EMPTY)
    (interrupt,) = get_interrupts("io-exception-soft-prefork")
    assert interrupt.exception == "SoftTimeLimitExceeded"
    assert interrupt.dropped.frame.source == "except Exception:"


def test_the_hard_limit_follows_a_swallowed_soft_limit():
    assert_essay_says("swallows the soft limit at 0.5 s, and the hard limit still stops it at 1 s")
    assert_outcome("io-exception-both-prefork", results.STOPPED_ON_TIME, 1, "FAILURE", [])
    attempt = load_outcome("io-exception-both-prefork").main.starts[0]
    soft, hard = attempt.limit_interrupts
    assert soft.dropped.at - attempt.started_at == pytest.approx(0.5, abs=0.15)
    assert attempt.escaped is hard


def test_gevent_ignores_a_soft_limit():
    assert_essay_says("that pool ignores soft limits")
    outcomes = load_matching("*-soft-gevent")
    assert set(map(results.classify_outcome, outcomes)) == {results.LIMIT_IGNORED}


def test_the_playground_has_every_combination():
    assert_essay_says("all 240", "Four workloads, five handlers, three limits and four pools")
    assert [len(values) for values in CONTROLS.values()] == [4, 5, 3, 4]
    assert len(COMBINATIONS) == 240


def test_the_suggested_combinations_show_what_their_links_say():
    links = dict(re.findall(r"\[([^]]+)]\(\?playground=([\w-]+)#playground\)", PROSE))
    assert load_outcome(links.pop("FAILURE turns into SUCCESS")).states[-2:] == [
        "FAILURE",
        "SUCCESS",
    ]
    name = links.pop("Cleanup never runs")
    assert 'effect("cleaned up")' in COMBINATIONS[name].source
    assert_outcome(name, results.STOPPED_ON_TIME, 1.1, "FAILURE", [])
    assert load_outcome(name).main.starts[0].died
    name = links.pop("A soft limit arrives 2 s late")
    assert_outcome(name, results.STOPPED_LATE, 3, "FAILURE", [])
    assert load_outcome(name).exception == "SoftTimeLimitExceeded"
    name = links.pop("The guard raises a swallowed timeout again")
    first, *_, last = get_interrupts(name)
    assert first.dropped
    assert load_outcome(name).main.starts[0].escaped is last
    outcome = load_outcome(links.pop("it cannot interrupt a C call"))
    assert (outcome.body_ran > 2.9, outcome.state) == (True, "FAILURE")
    assert links == {}


def test_only_the_hard_limit_of_prefork_always_ends_the_task_on_time():
    assert_essay_says("Only prefork's hard limit never lets a task run long")
    bounded_columns = [
        f"{limit}-{pool}"
        for pool in CONTROLS["pool"]
        for limit in CONTROLS["limit"]
        if all(outcome.body_ran < 1.5 for outcome in load_matching(f"*-{limit}-{pool}"))
    ]
    assert bounded_columns == ["hard-prefork", "both-prefork"]


def test_the_puzzle_has_exactly_the_stated_solutions():
    assert_essay_says("A limit of 1.4, 1.6 or 1.8 s")
    outcomes = dict(zip(PUZZLE_DEADLINES, map(load_outcome, PUZZLE_POSITIONS), strict=True))
    solutions = {
        deadline: outcome.effects
        for deadline, outcome in outcomes.items()
        if results.classify_outcome(outcome) == results.FALSE_SUCCESS
    }
    assert solutions == {deadline: ["order shipped"] for deadline in (1.4, 1.6, 1.8)}
    for deadline in solutions:
        assert "FRAUD_API" in get_interrupted_line(f"deadline-{deadline}")
    assert_essay_says("The first bare except: never sees a timeout")
    assert not any("default route" in outcome.effects for outcome in outcomes.values())


@pytest.mark.parametrize(
    ("deadlines", "expected_text"),
    [
        ([0.2, 0.4], "inside a <code>try</code> with a bare"),
        ([0.6, 0.8, 1, 1.2, 2, 2.2, 2.4], "this FAILURE is true"),
        ([1.4, 1.6], "Solved.</strong> The limit passed outside any"),
        ([1.8], "Now do it with a deadline that passes outside"),
        ([2.6], "this SUCCESS is true"),
    ],
)
def test_the_puzzles_feedback_fits_each_deadline(deadlines, expected_text):
    for deadline in deadlines:
        outcome = load_outcome(f"deadline-{deadline:g}")
        assert expected_text in results.render_puzzle_feedback(outcome), deadline


def test_the_puzzles_slider_draws_the_phases_at_their_recorded_times():
    attempt = load_outcome("deadline-2.6").main.starts[0]
    phase_ends = [
        sum(phase.seconds for phase in PUZZLE_PHASES[:count]) for count in (-1, len(PUZZLE_PHASES))
    ]
    assert [effect.label for effect in attempt.effects] == ["fraud checked", "order shipped"]
    effect_times = [effect.at - attempt.started_at for effect in attempt.effects]
    assert effect_times == pytest.approx(phase_ends, abs=0.1)
