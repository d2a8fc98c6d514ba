"""The tests here assert upper bounds on wall-clock time, so they need an idle machine."""

import gc

import pytest


@pytest.fixture(autouse=True, scope="module")
def postpone_full_collections():
    """A full collection pauses this process for tenths of a second, which a test would time."""
    thresholds = gc.get_threshold()
    gc.set_threshold(*thresholds[:2], 10**9)
    yield
    gc.set_threshold(*thresholds)
    gc.collect()
