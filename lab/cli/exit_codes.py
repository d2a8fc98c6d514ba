"""The exit statuses of `celery-lab`."""

OK = 0
FAILED = 1
BAD_INPUT = 2
INCONCLUSIVE = 3
INTERRUPTED = 130

DESCRIPTION = (
    "Exit status: 0 when the run took place, 1 for findings under --check or a failed exercise, "
    "2 for bad input or a broken set-up, 3 for an inconclusive check."
)
