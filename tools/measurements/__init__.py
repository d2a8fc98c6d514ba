"""The measured tables of the prose pages.

Each module in `NAMES` has `measure()`, which runs real workers, and `render_*` functions, which
format the stored result as Markdown. `python -m tools.measurements [NAME...]` stores new results.

Tests call `measure(expected)` with the stored rows. A task that is expected to be interrupted then
gets far more work than its limit allows, so that scheduling delays cannot change its outcome.
"""

NAMES = ("handlers", "yield_points", "limits", "swallowed_timeouts", "sweep", "systems")
