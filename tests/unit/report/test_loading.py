"""A file that is not a valid report raises a `LabError` that locates the fault."""

import contextlib
import json
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lab
from lab.rendering.replay import Replay
from lab.rendering.summary import render_summary_html
from lab.report.loading import MAX_FILE_BYTES
from tests.unit.model.record_builder import RecordBuilder
from tests.unit.report.saved_runs import DIRECTORY

MISSING = object()
REPLACEMENTS = [
    MISSING,
    None,
    True,
    -1,
    0,
    10**400,
    1e300,
    math.nan,
    math.inf,
    "",
    "\ud800",
    [],
    {},
]


@pytest.fixture
def saved():
    """Two equal runs. Events 2 to 8: sent, received, started, raised, dropped, ended, writing."""
    record = RecordBuilder()
    record.start_task().interrupt(1).drop(1).end(2, "builtins.KeyError").store(2, "FAILURE")
    return json.loads(json.dumps({"format": 1, "runs": [{"record": record.build_record()}] * 2}))


@pytest.fixture
def get_load_error(tmp_path):
    """Return a function that loads its argument from a file, and returns the error's message."""

    def load_invalid(content):
        file = tmp_path / "run.json"
        file.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        with pytest.raises(lab.LabError) as error:
            lab.load(file)
        assert str(error.value).startswith(f"{file} ")
        return str(error.value).removeprefix(f"{file} ")

    return load_invalid


def replace_item(container, key, value):
    if value is MISSING:
        del container[key]
    else:
        container[key] = value


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_valid_file_loads_in_the_encodings_that_shells_write(saved, tmp_path, encoding):
    (tmp_path / "run.json").write_text(json.dumps(saved), encoding)
    assert [run.kinds for run in lab.load(tmp_path / "run.json")] == [{"timeout-swallowed"}] * 2


@pytest.mark.parametrize(("name", "cause"), [("missing", "No such file"), (".", "Is a directory")])
def test_unreadable_file(tmp_path, name, cause):
    with pytest.raises(lab.LabError, match=f"Cannot read .*: {cause}"):
        lab.load(tmp_path / name)


@pytest.mark.parametrize(
    "content",
    [b"", b'{"format": 1, "ru', b"\x89PNG\r\n", b"[" * 10**6],
    ids=["empty", "truncated", "binary", "deeply nested"],
)
def test_invalid_json(get_load_error, content):
    assert get_load_error(content).startswith("is not a saved run: its JSON is damaged (")


@pytest.mark.parametrize("content", [[], {}, {"format": "1"}, None])
def test_json_without_a_format(get_load_error, content):
    assert get_load_error(content) == "is not a saved run. Make one with `celery-lab run --json`."


def test_newer_format(get_load_error):
    message = "has format 3, and this release reads up to 2. Upgrade the lab."
    assert get_load_error({"format": 3}) == message


@pytest.mark.parametrize("runs", [[], None, [{}]])
def test_invalid_run_list(get_load_error, runs):
    assert "`$.runs" in get_load_error({"format": 1, "runs": runs})


@pytest.mark.parametrize(
    ("field", "value", "location"),
    [
        ("target", MISSING, "`target` - at `$.runs[1].record`"),
        ("backend_latency_ms", "2", "`$.runs[1].record.backend_latency_ms`"),
        ("backend_latency_ms", math.nan, "`$.runs[1].record.backend_latency_ms`"),
        ("backend_latency_ms", 10**400, "`$.runs[1].record.backend_latency_ms`"),
        ("excerpts", [{"line": 1}], "`$.runs[1].record.excerpts[0]`"),
        ("sources", [], "`$.runs[1].record.sources`"),
        ("logs", {"worker": 1}, "`$.runs[1].record.logs[...]`"),
        ("events", [1], "`$.runs[1].record.events[0]`"),
        ("events", [{"kind": "end"}], "`t` - at `$.runs[1].record.events[0]`"),
    ],
)
def test_invalid_record_field(saved, get_load_error, field, value, location):
    replace_item(saved["runs"][1]["record"], field, value)
    assert location in get_load_error(saved)


@pytest.mark.parametrize(
    ("index", "field", "value", "detail"),
    [
        (2, "kind", "teleported", "unknown kind 'teleported'"),
        (2, "kind", "unresolved-catch", "unknown kind 'unresolved-catch'"),
        (2, "name", MISSING, "missing required field `name`"),
        (2, "t", math.nan, "`$.t`"),
        (2, "due", math.inf, "`$.due`"),
        (4, "hard", "1", "`$.hard`"),
        (4, "hard", math.nan, "`$.hard`"),
        (4, "soft", 10**400, "`$.soft`"),
        (5, "role", "medium", "`$.role`"),
        (5, "stack", [["tasks.py", 1]], "`$.stack[0]`"),
        (3, "worker", "other", "(received) has an undefined reference: 'other'"),
        (4, "attempt", 99, "(started) has an undefined reference: 99"),
        (6, "interrupt", 1, "(dropped) has an undefined reference"),
        (7, "lineage", MISSING, "'lineage'"),
        (9, "write", "other", "(written) has an undefined reference: 'other'"),
    ],
)
def test_invalid_event(saved, get_load_error, index, field, value, detail):
    replace_item(saved["runs"][1]["record"]["events"][index], field, value)
    message = get_load_error(saved)
    assert message.startswith(f"is damaged: event {index} of run 1 ")
    assert detail in message


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(st.sampled_from(["several-workers", "cut-off", "guard", "format-2"]), st.data())
def test_any_damaged_field_is_rejected_or_renders(tmp_path_factory, name, data):
    saved = json.loads((DIRECTORY / f"{name}.json").read_text())
    container = data.draw(st.sampled_from(saved["runs"][0]["record"]["events"]))
    key = data.draw(st.sampled_from(list(container)))
    while (child := container[key]) and isinstance(child, dict | list) and data.draw(st.booleans()):
        keys = list(child) if isinstance(child, dict) else range(len(child))
        container, key = child, data.draw(st.sampled_from(keys))
    replace_item(container, key, data.draw(st.sampled_from(REPLACEMENTS)))
    file = tmp_path_factory.getbasetemp() / "damaged.json"
    file.write_text(json.dumps(saved))
    with contextlib.suppress(lab.LabError):
        report = lab.load(file)
        assert report[0].verdict in str(report)
        assert render_summary_html(report.outcomes).endswith("</div>")
        assert report.timeline().svg().endswith("</svg>")
        assert "NaN" not in Replay(report.outcomes).render_html()


def test_file_past_the_size_limit_is_refused_without_being_read(tmp_path):
    with (tmp_path / "run.json").open("wb") as file:
        file.truncate(100 * MAX_FILE_BYTES)
    with pytest.raises(lab.LabError, match="is larger than 512 MB"):
        lab.load(tmp_path / "run.json")
