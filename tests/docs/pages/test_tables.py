"""The stored tables render, and agree with the prose beside them."""

import json
import pkgutil
import re

import pytest
from click.testing import CliRunner

from tests.docs.pages.markdown_parsing import DOCS_DIRECTORY
from tools.measurements import NAMES, limits, store, swallowed_timeouts
from tools.measurements.__main__ import update_measurements
from tools.measurements.exception_hierarchy import render_tree

PAGES = [*sorted(DOCS_DIRECTORY.glob("explain/*.md")), DOCS_DIRECTORY / "audit.md"]
RENDERERS = re.findall(r"generated: (\S+)", "".join(page.read_text() for page in PAGES))
POOLS_WITHOUT_LIMITS = ("eventlet", "threads", "solo")


@pytest.mark.parametrize("renderer", RENDERERS)
def test_every_generated_table_is_rectangular(renderer):
    rendered = pkgutil.resolve_name(renderer)()
    assert rendered.strip()
    for table in re.findall(r"(?:^\|.*\n?)+", rendered, re.M):
        assert len({line.count("|") for line in table.splitlines()}) == 1


def test_every_stored_result_is_on_a_page():
    assert set(NAMES) <= {re.split(r"[.:]", renderer)[2] for renderer in RENDERERS}


def test_an_unknown_measurement_name_is_rejected():
    result = CliRunner().invoke(update_measurements, ["limit"])
    assert result.exit_code == 2
    assert "'limit'" in result.stderr and "'limits'" in result.stderr


def test_hard_limits_derive_from_base_exception_and_the_rest_from_exception():
    tree = render_tree()
    top_level = {line.split()[1] for line in tree.splitlines() if line.startswith(("├", "└"))}
    assert top_level == {"gevent.Timeout", "SystemExit", "GreenletExit", "Exception"}
    _, exception_subtree = tree.split("─ Exception\n")
    for name in "SoftTimeLimitExceeded", "TimeLimitExceeded", "Retry", "TimeoutError":
        assert f"─ {name} " in exception_subtree


def test_pools_that_share_a_column_of_the_handler_table_agree():
    rows = store.load_rows("handlers")
    assert rows["hard"]["prefork"] == rows["revoke"]["prefork"]
    assert rows["revoke"]["gevent"] == rows["revoke"]["eventlet"]
    assert len({json.dumps(cell) for cell in rows["retry"].values()}) == 1


def test_the_lineage_page_agrees_with_the_handler_table():
    rows = store.load_rows("handlers")
    clause_sets = [
        set(cell["ran"]) for event in rows.values() for cell in event.values() if cell["raised"]
    ]
    assert set.intersection(*clause_sets) == {"finally", "except", "except BaseException"}
    assert set.union(*clause_sets).isdisjoint({"except TimeLimitExceeded", "except TimeoutError"})
    assert not any("except Exception" in cell["ran"] for cell in rows["hard"].values())
    assert "except Exception" in rows["soft"]["prefork"]["ran"]
    assert "except Exception" in rows["retry"]["gevent"]["ran"]
    assert not any(
        rows[limit][pool]["raised"] for limit in ("hard", "soft") for pool in POOLS_WITHOUT_LIMITS
    )


def test_the_pools_and_fixes_pages_agree_with_the_limit_tables():
    rows = store.load_rows("limits")
    hard = [rows[f"time_limit {name}"] for name in limits.WORKLOADS_BY_OPTION["time_limit"]]
    soft = [
        rows[f"soft_time_limit {name}"] for name in limits.WORKLOADS_BY_OPTION["soft_time_limit"]
    ]
    reliable_pools = [
        pool for pool in hard[0] if all(row[pool] == "stopped, FAILURE" for row in hard)
    ]
    assert reliable_pools == ["prefork"]
    ignored = [row[pool] for row in hard + soft for pool in POOLS_WITHOUT_LIMITS]
    assert {*ignored, *(row["gevent"] for row in soft)} == {"ran on, SUCCESS"}
    assert rows["time_limit compute"]["gevent"] == "ran on, FAILURE"
    assert rows["time_limit bare_except"]["gevent"] == "ran on, SUCCESS"
    assert rows["soft_time_limit c_call"]["prefork"] == "late, FAILURE"
    late = [
        name
        for name in limits.WORKLOADS_BY_OPTION["time_limit"]
        if "late" in rows[f"time_limit {name}"]["guard"]
    ]
    assert late == ["c_call", "bare_except"]


def test_the_cooperation_page_agrees_with_the_yield_table():
    yielding_steps = " ".join(
        step for step, stopped in store.load_rows("yield_points").items() if stopped
    )
    for step in "time.sleep", "requests", "subprocess.run", "thread pool", "sleep(0.001)":
        assert step in yielding_steps
    for step in "Python loop", "regular", "pbkdf2", "SQLite", "os.system", "file", "log line":
        assert step not in yielding_steps
    assert "1 ms of CPU, then `gevent.sleep(0)`" in yielding_steps
    assert "100 ms of CPU, then `gevent.sleep(0)`" not in yielding_steps


def test_the_audit_page_agrees_with_the_tool_table():
    rows = store.load_rows("swallowed_timeouts")
    faulty_names = swallowed_timeouts.FAULTY_SAMPLE_NAMES
    assert (len(faulty_names), len(rows)) == (12, 14)
    assert [name for name in rows if rows[name]["lab"]] == faulty_names
    assert rows["dependency"]["lab"] == ["call_or_default"]
    assert [name for name in faulty_names if rows[name]["grep"]] == ["bare"]
    missed_by_linters = [
        name for name in faulty_names if not rows[name]["ruff"] + rows[name]["flake8-async"]
    ]
    assert missed_by_linters == faulty_names[-5:]
