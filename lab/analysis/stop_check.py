"""Decide whether a limit stopped a run's first task in time, for `assert_stops`."""

from lab.analysis.verdict import AnalyzedRun


def describe_stop_failure(run: AnalyzedRun, within: float) -> str | None:
    """Return None if a limit stopped the task and its children in `within` seconds, else why."""
    if run.machine_overloaded or not run.main.starts:
        return f"the run was inconclusive. {run.reason}"
    attempt = run.main.starts[0]
    end_times = [attempt.get_child_end(child) or run.ended_at for child in attempt.children]
    seconds = max([attempt.stopped_at or 0, *end_times]) - (attempt.started_at or 0)
    if seconds > within or attempt.cut_at is not None:
        return (
            f"the task was still working after {seconds:.2f} s, "
            f"and had to stop within {within:g} s."
        )
    if run.verdict == "inconclusive" or not run.limit_reached:
        return f"no limit stopped the task. {run.reason or 'It ended before its limit.'}"
    if attempt.finished and not attempt.limit_interrupts:
        return "no limit stopped the task: it ran to its end."
    if "timeout-swallowed" in run.kinds:
        return "the task swallowed its timeout."
    return None
