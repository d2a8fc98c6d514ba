"""Constants that the guard's acceptance tests share."""

from pathlib import Path

TASKS_DIRECTORY = Path(__file__).with_name("tasks")
UNREACHED_SECONDS = 600
HARD_TIMEOUT = "TimeLimitExceeded"
SOFT_TIMEOUT = "SoftTimeLimitExceeded"
# The outcome of a task that does not handle its limit, by the option that sets the limit.
OUTCOME_BY_OPTION = {"soft_time_limit": SOFT_TIMEOUT, "time_limit": HARD_TIMEOUT}
