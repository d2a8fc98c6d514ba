"""The steps of live runs follow each exception through the handlers that really ran."""

import pytest

from celery_timeout_agent.probe.instrumentation.lines import MAX_HITS_PER_LINE
from tests.integration.replay import scenarios
from tests.integration.replay.scenarios import EXPECTED_PATHS, assert_path, list_steps


@pytest.fixture(scope="module")
def outcome():
    other_names = ["swallow_in_library", "exhaust_recursion", "count_far", "run_coroutine"]
    other_names += ["retry_automatically", "exhaust_retries", "run_generated_code"]
    return scenarios.record_tasks([*other_names, *EXPECTED_PATHS])


@pytest.fixture(scope="module")
def replay(outcome):
    return scenarios.build_replay(outcome)


def list_captions(replay, name, kind):
    return [step["caption"] for step in list_steps(replay, name) if step["kind"] == kind]


@pytest.mark.parametrize("name", EXPECTED_PATHS)
def test_exception_path(replay, name):
    assert_path(replay, name, EXPECTED_PATHS[name])


def test_skipped_clauses_give_the_reason_from_the_class_hierarchy(replay):
    same_name, several, exception = list_captions(replay, "skip_every_handler", "skip")
    assert "`requests.Timeout` is a different class from `gevent.timeout.Timeout`" in same_name
    assert "a subclass of none of `(KeyError, ValueError)`" in several
    assert "inherits from `BaseException`, not from `Exception`" in exception


def test_wait_names_what_it_waits_for(replay):
    assert list_captions(replay, "skip_every_handler", "wait")[0].endswith("for network I/O.")
    assert list_captions(replay, "fail_in_handler", "wait")[0].endswith("for its sleep to end.")


def test_library_that_swallows_the_timeout_is_named(replay):
    (caption,) = list_captions(replay, "swallow_in_library", "drop")
    assert "in tenacity swallows `SoftTimeLimitExceeded`" in caption


def test_statement_of_several_lines_is_quoted_whole(replay):
    (caption,) = list_captions(replay, "span_several_lines", "raise")
    assert caption.endswith("`sorted([60], key=time.sleep)`.")
    assert not any(
        "KeyError" in text for text in list_captions(replay, "span_several_lines", "line")
    )


def test_except_star_gives_the_reason_from_the_group(replay):
    assert "the group holds an instance of" in list_captions(replay, "split_group", "catch")[0]


def test_finally_block_is_not_blamed_for_an_exception_that_a_library_handles(replay):
    assert list_captions(replay, "run_coroutine", "drop") == [
        "A library handles `CancelledError`, which goes no further."
    ]


def test_own_timeout_does_not_fire_the_limit(replay):
    (caption,) = list_captions(replay, "leak_own_timeout", "timer")
    assert "the task's own `Timeout`" in caption
    timers = [timer for pool in replay["pools"] for timer in pool["timers"]]
    texts = {timer["text"] for timer in timers if timer["name"].endswith("leak_own_timeout")}
    assert texts == {"", "canceled"}


def test_retry_is_raised_by_the_autoretry_wrapper(replay):
    assert (
        "`autoretry_for` raises `Retry`" in list_captions(replay, "retry_automatically", "end")[0]
    )


def test_exception_that_is_raised_again_does_not_repeat_its_first_path(replay):
    assert list_captions(replay, "exhaust_retries", "propagate") == [
        "`ValueError` propagates out of `retry()`, up to `exhaust_retries()`."
    ]


def test_generated_code_of_a_library_is_not_recorded(outcome):
    lines = outcome.task("run_generated_code").starts[0].lines
    assert {line.stack[-1].function for line in lines} == {"run_generated_code"}


def test_recording_does_not_keep_a_task_from_catching_recursion_error(outcome):
    assert outcome.task("exhaust_recursion").result == "caught"


def test_loop_is_recorded_for_a_few_iterations_only(outcome):
    task = outcome.task("count_far")
    lines = [line for line in task.starts[0].lines if line.stack[-1].source == "total += index"]
    assert [line.omits for line in lines] == [None] * MAX_HITS_PER_LINE + ["repeats"]
    assert task.result == sum(range(10**5))


def test_record_holds_only_the_functions_that_ran(outcome):
    source = "\n".join(excerpt["text"] for excerpt in outcome.record["excerpts"])
    assert "@contextlib.contextmanager\ndef hold_lock():" in source
    assert "MODULE_CONSTANT" not in source
    assert "show_markup" not in source
