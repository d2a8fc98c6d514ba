"""The summary table and the findings, as text and as HTML."""

from xml.etree import ElementTree

import pytest

from lab.analysis import KINDS
from lab.rendering.summary import format_summary, render_summary_html
from tests.unit.model.record_builder import RecordBuilder


def build_timed_out_run(pool="gevent", hard=1):
    record = RecordBuilder(pool)
    record.start_task(hard=hard).time_out(hard)
    return record.build()


def parse_html(runs):
    return ElementTree.fromstring(render_summary_html(runs).replace(" open>", ' open="">'))


def test_text_has_the_table_the_finding_the_stack_and_the_environment():
    record = RecordBuilder()
    record.start_task().interrupt(1).drop(1).succeed(3)
    assert format_summary([record.build()]).splitlines() == [
        "Task   Pool    Body ran  The body  Celery stored  Stored after",
        "-----  ------  --------  --------  -------------  ------------",
        "fetch  gevent  3.0 s     finished  SUCCESS        3.0 s",
        "",
        "gevent: findings",
        "",
        "  timeout-swallowed",
        "    The hard limit raised Timeout, and fetch() caught it and did not re-raise; the task "
        "ran on",
        "    for 2.0 s.",
        "    tasks.py:13 in fetch()",
        "        except:",
        "    Fix: Catch only what you can handle, or clean up and re-raise. A soft limit is an "
        "Exception,",
        "    so let SoftTimeLimitExceeded through before any broad handler.",
        "    See: Lesson 4 (04-who-catches-the-timeout.ipynb)",
        "",
        "  Stack when the limit passed, innermost call last:",
        "    tasks.py:12 in fetch()",
        "        work()",
        "",
        "Celery 5.7.0, gevent 26.1.0, Python 3.15.0, Redis 8.0.0, backend latency 0 ms",
    ]


def test_runs_on_the_same_pool_are_labeled_with_their_limits():
    runs = [build_timed_out_run(), build_timed_out_run(hard=2), build_timed_out_run("prefork")]
    labels = [line for line in format_summary(runs).splitlines() if line.endswith(": clean")]
    assert labels == ["gevent, a 1 s limit: clean", "gevent, a 2 s limit: clean", "prefork: clean"]


@pytest.mark.parametrize(
    ("task_count", "first_column"), [(10, ["fetch"] * 10), (11, ["fetch ×11"])]
)
def test_more_than_ten_tasks_are_grouped_by_name(task_count, first_column):
    record = RecordBuilder("threads")
    for _ in range(task_count):
        record.start_task().succeed(0.5)
    page = parse_html([record.build()])
    assert [row[0].text for row in page.iterfind(".//tbody/tr")] == first_column
    text = "".join(page.itertext())
    assert f"Seen {task_count} times." in text
    assert KINDS["limit-ignored"].advice in text


@pytest.mark.parametrize(
    ("add_events", "heading", "is_open"),
    [
        (lambda attempt: attempt.time_out(1), "clean", False),
        (lambda attempt: attempt.succeed(0.5), "no findings, but no limit was reached", False),
        (lambda attempt: attempt.interrupt(1).drop(1).succeed(2), "timeout-swallowed", False),
        (lambda attempt: attempt.end(0.5, "builtins.KeyError"), "inconclusive", True),
    ],
)
def test_html_heading_of_each_verdict(add_events, heading, is_open):
    record = RecordBuilder()
    add_events(record.start_task())
    details = parse_html([record.build()]).find("details")
    assert (details.findtext("summary/strong"), "open" in details.attrib) == (heading, is_open)


def test_markup_in_user_text_is_displayed_literally():
    text = "<b>$a$[x]&"
    record = RecordBuilder()
    record.start_task(text).end(0.5, "builtins.ValueError", message=text)
    runs = [record.build()]
    assert f"ValueError: {text}" in format_summary(runs)
    assert f"ValueError: {text}" in "".join(parse_html(runs).itertext())
    assert "$a$" not in render_summary_html(runs)
