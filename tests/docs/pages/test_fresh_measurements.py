"""A new measurement reproduces each stored table, whatever the load on the machine.

test_audit.py checks `swallowed_timeouts`. tests/timing/test_pages_timing.py checks `sweep`, and
that a stopped task is stopped promptly.
"""

import pytest

from tools.measurements import handlers, limits, store, systems, yield_points

pytestmark = pytest.mark.slow
MODULES = {"handlers": handlers, "limits": limits, "systems": systems, "yield_points": yield_points}


@pytest.mark.parametrize("name", MODULES)
def test_a_fresh_measurement_matches_the_stored_one(name):
    expected = store.load_rows(name)
    advice = f"If the change is real, run `python -m tools.measurements {name}` and check the page."
    assert MODULES[name].measure(expected)["rows"] == expected, advice
