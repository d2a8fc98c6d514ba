"""The exercises are divided among three files, which run in parallel."""

import pytest

from tests.integration.workshop.live_checks import assert_reproduces_record, parametrize_programs

pytestmark = pytest.mark.slow


@parametrize_programs(range(1, 5))
def test_live_run_reproduces_the_stored_record(program, tmp_path):
    assert_reproduces_record(program, tmp_path)
