import pytest

from lab.polling import wait_until


class FakeClock:
    def __init__(self):
        self.now = 100.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


@pytest.mark.parametrize(
    ("ready_at", "timeout", "expected_value", "expected_time"),
    [
        (100, 10, "ready", 100),
        (103, 10, "ready", 104),
        (105, 5, "ready", 105),
        (106, 5, None, 105),
        (100, 0, "ready", 100),
        (101, 0, None, 100),
    ],
)
def test_wait_until_returns_the_last_value_at_the_first_success_or_the_deadline(
    ready_at, timeout, expected_value, expected_time
):
    clock = FakeClock()
    value = wait_until(
        lambda: "ready" if clock.now >= ready_at else None, timeout, interval=2, clock=clock
    )
    assert (value, clock.now) == (expected_value, expected_time)
