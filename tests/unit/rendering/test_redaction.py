"""What is removed from a run before it goes into a file that is made for sharing."""

import json

import pytest

from lab.rendering.replay.redaction import redact_record
from tests.unit.model.record_builder import RecordBuilder

ENVIRONMENT = {
    "DATABASE_HOST": "db-7.internal",
    "API_KEY": "hunter",
    "STAGE": "production",
    "DEBUG": "1",
    "USE_AUTH": "False",
}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('open("/home/jo/My Files/report.csv")', 'open("…/report.csv")'),
        ("saved /Users/jo/a.txt and /tmp/b.txt", "saved …/a.txt and …/b.txt"),
        ("sqlite:////var/db/app.db", "sqlite:///…/app.db"),
        ("file:///etc/app/config", "file://…/config"),
        ("postgres://app:pw@db/app", "postgres://…@db/app"),
        ("connect to db-7.internal with hunter", "connect to … with …"),
        ('get("https://example.com/home/page")', 'get("https://example.com/home/page")'),
        ('get("/api/users/1")', 'get("/api/users/1")'),
        ("production = False or total / 1", "production = False or total / 1"),
    ],
)
def test_source_and_labels(text, expected):
    builder = RecordBuilder()
    builder.start_task().add_event("effect", 1, label=text)
    excerpts = [{"file": "tasks.py", "line": 1, "text": text}]
    record = builder.build_record() | {"sources": {"tasks.py:1": text}, "excerpts": excerpts}
    redacted = redact_record(record | {"cut_off": text}, ENVIRONMENT)
    assert redacted["cut_off"] == expected
    assert redacted["sources"]["tasks.py:1"] == expected
    assert redacted["excerpts"][0]["text"] == expected
    assert redacted["events"][-2]["label"] == expected
    assert record["events"][-2]["label"] == text


def test_arguments_results_messages_and_logs_are_removed():
    builder = RecordBuilder()
    attempt = builder.send_task(args="('private',)").receive(0).start(0)
    attempt.add_event("ended", 1, exception="KeyError", message="private")
    builder.add_event("writing", 1, id=attempt.task_id, state="FAILURE", message="private")
    builder.add_event("result", 1, id=attempt.task_id, value="private")
    record = builder.build_record() | {
        "logs": {"w": "private"},
        "target": "/private/tasks.py:fetch",
    }
    assert json.dumps(record).count("private") == 6
    assert "private" not in json.dumps(redact_record(record, {}))
