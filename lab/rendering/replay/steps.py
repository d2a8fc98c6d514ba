"""Merge a run's moments into the steps of its replay."""

import json
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from lab.analysis import AnalyzedRun
from lab.model import Attempt, Task
from lab.rendering import formatting
from lab.rendering.replay import lifecycle
from lab.rendering.replay.backend import BackendHistory
from lab.rendering.replay.call_stack import CallStackFollower
from lab.rendering.replay.moment import EMPTY_STACK, Moment
from lab.rendering.replay.observations import list_frames, list_observations
from lab.rendering.replay.pools import PoolHistory
from lab.rendering.replay.schema import BackendView, PoolView, RunReplay, StackView, Step
from lab.rendering.replay.source import SourceListing
from lab.rendering.replay.stack_state import is_application_frame
from lab.rendering.replay.timelines import build_timelines

MAX_FOLLOWED_TASKS = 4
MAX_FOLLOWED_ATTEMPTS = 10
MAX_STEP_COUNT = 250
_PROGRESS_STEP_COUNT = 8
# The kinds of moment at which the attempt's own code is executing.
_RUNNING_KINDS = {"line", "block", "raise", "propagate", "skip", "catch", "cleanup", "reraise"}
_RUNNING_KINDS |= {"start", "drop"}
# When there are too many steps, these kinds are thinned out, in this order.
_OPTIONAL_KINDS = [{"line", "wait", "effect", "child", "mark"}, {"state", "send", "propagate"}]


class _ViewTable[View]:
    """Stores each distinct view once."""

    def __init__(self) -> None:
        self.views: list[View] = []
        self._indexes: dict[str, int] = {}

    def add_view(self, view: View) -> int:
        index = self._indexes.setdefault(json.dumps(view), len(self.views))
        if index == len(self.views):
            self.views.append(view)
        return index


def build_run_replay(run: AnalyzedRun, label: str) -> RunReplay:
    names = _name_tasks(_select_tasks(run))
    attempts = [attempt for task in names for attempt in task.starts[:MAX_FOLLOWED_ATTEMPTS]]
    frames = (
        frame
        for attempt in attempts
        for frame in list_frames(attempt)
        if is_application_frame(frame, attempt)
    )
    source, pools = SourceListing(run, frames), PoolHistory(run, names)
    backend = BackendHistory(run, names)
    seconds, timelines = build_timelines(run)
    moments = sorted(
        _list_moments(run, names, attempts, source, pools, backend), key=lambda moment: moment.at
    )
    _merge_effects_with_lines(moments)
    moments.append(_build_last_moment(run, moments))
    files = source.build_files()
    line_numbers = [row["number"] for file in files for row in file["rows"]]

    stack_table, pool_table = _ViewTable[StackView](), _ViewTable[PoolView]()
    backend_table = _ViewTable[BackendView]()
    stacks = dict.fromkeys(names, EMPTY_STACK)
    # A message that is delivered again can run while its earlier attempt still does.
    open_stacks: dict[Attempt, StackView] = {}
    steps: list[Step] = []
    for moment in _thin_moments(moments):
        task = moment.attempt.task if moment.attempt else None
        if moment.attempt is not None and moment.stack is not None:
            open_stacks[moment.attempt] = stacks[moment.attempt.task] = moment.stack
            if moment.kind in ("end", "kill"):
                del open_stacks[moment.attempt]
        elif moment.caption:
            stacks |= {attempt.task: stack for attempt, stack in open_stacks.items()}
            if moment.attempt in open_stacks:
                stacks[moment.attempt.task] = open_stacks[moment.attempt]
        if not moment.caption:
            continue
        running = moment.attempt if moment.kind in _RUNNING_KINDS else None
        step: Step = {
            "at": round(max(moment.at, 0), 4),
            "kind": moment.kind,
            "caption": formatting.escape_unprintable(moment.caption),
            "tone": moment.tone,
            "task": None if task is None else list(names).index(task),
            "stacks": list(map(stack_table.add_view, stacks.values())),
            "pools": list(map(pool_table.add_view, pools.build_views(moment.at, running))),
            "backend": backend_table.add_view(backend.build_view(moment.at)),
        }
        frame_views = stacks[task]["frames"] if task else []
        rows = [
            view["row"] for view in frame_views if view["row"] is not None and not view["exited"]
        ]
        if rows:
            step["line"] = line_numbers[rows[-1]]
        steps.append(step)
    limit_steps = (index for index, step in enumerate(steps) if step["kind"] == "limit")
    return {
        "label": label,
        "note": _build_note(run, names, attempts),
        "seconds": round(seconds, 4),
        "tasks": list(names.values()),
        "files": files,
        "stacks": stack_table.views,
        "pools": pool_table.views,
        "backends": backend_table.views,
        "steps": steps,
        "limit_step": next(limit_steps, len(steps) - 1),
        "timelines": timelines,
    }


def _select_tasks(run: AnalyzedRun) -> list[Task]:
    """Prefer the tasks that have findings, then the first of each name, then the earliest."""
    first_by_name = {task.name: task for task in reversed(run.tasks)}
    candidates = [finding.task for finding in run.findings]
    candidates += [*reversed(first_by_name.values()), *run.tasks[:MAX_FOLLOWED_TASKS]]
    selected = list(dict.fromkeys(candidates))[:MAX_FOLLOWED_TASKS]
    return sorted(selected, key=run.tasks.index)


def _name_tasks(tasks: list[Task]) -> dict[Task, str]:
    totals, counts = Counter(task.short_name for task in tasks), Counter[str]()
    names = {}
    for task in tasks:
        counts[task.short_name] += 1
        suffix = f" #{counts[task.short_name]}" * (totals[task.short_name] > 1)
        names[task] = formatting.truncate_text(task.short_name or "task", 40) + suffix
    return names


def _list_moments(
    run: AnalyzedRun,
    names: dict[Task, str],
    attempts: list[Attempt],
    source: SourceListing,
    pools: PoolHistory,
    backend: BackendHistory,
) -> Iterator[Moment]:
    for attempt in attempts:
        observations = list_observations(attempt, pools.blocking_periods)
        caption = lifecycle.describe_start(attempt, names[attempt.task])
        follower = CallStackFollower(attempt, names[attempt.task], source)
        yield from follower.build_moments(observations, caption)
    for task, name in names.items():
        yield from lifecycle.list_task_moments(task, name, pools)
    yield from lifecycle.list_run_moments(run)
    other_count = len(run.tasks) - len(names)
    previous_counts = backend.count_other_states(-1)
    for index in range(1, _PROGRESS_STEP_COUNT + 1) if other_count else ():
        at = run.ended_at * index / _PROGRESS_STEP_COUNT
        if (counts := backend.count_other_states(at)) != previous_counts:
            previous_counts = counts
            subject = "The other task" if other_count == 1 else f"The other {other_count:,} tasks"
            yield Moment(at, "progress", f"{subject} so far: {counts}.".replace("`", "'"), None)


def _merge_effects_with_lines(moments: list[Moment]) -> None:
    """Drop the step for a line that only calls `effect()`: the effect's step shows that line."""
    for index, (moment, next_moment) in enumerate(pairwise(moments)):
        if (
            next_moment.kind == "effect"
            and moment.kind == "line"
            and "runs `effect(" in moment.caption
        ):
            moments[index] = moment._replace(caption="")


def _build_last_moment(run: AnalyzedRun, moments: list[Moment]) -> Moment:
    at = max((moment.at for moment in moments if moment.caption), default=0)
    caption = formatting.format_headline(run).replace("`", "'")
    if run.machine_overloaded:
        caption += "; this run is inconclusive, because the machine was overloaded"
    elif run.findings:
        kinds = dict.fromkeys(f"`{finding.kind}`" for finding in run.findings)
        caption += f"; the lab finds {', '.join(kinds)}"
    at = max((moment.at for moment in moments), default=0)
    return Moment(at, "result", f"{caption}.", None)


def _thin_moments(moments: list[Moment]) -> list[Moment]:
    """Remove captions until at most `MAX_STEP_COUNT` remain. The first and last ones stay."""
    for kinds in *_OPTIONAL_KINDS, {moment.kind for moment in moments}:
        shown = [index for index, moment in enumerate(moments) if moment.caption]
        optional = [index for index in shown if moments[index].kind in kinds]
        excess_count = min(len(shown) - MAX_STEP_COUNT, len(optional) - 40)
        if excess_count > 0:
            start = (len(optional) - excess_count) // 2
            for index in optional[start : start + excess_count]:
                moments[index] = moments[index]._replace(caption="")
            moments[optional[start]] = moments[optional[start]]._replace(
                caption=f"{excess_count:,} steps from here on are not shown."
            )
    return moments


def _build_note(run: AnalyzedRun, names: dict[Task, str], attempts: list[Attempt]) -> str:
    note = f"Recorded on {formatting.format_environment(run)}."
    if len(names) < len(run.tasks):
        note += (
            f" The replay follows {len(names)} of {len(run.tasks):,} tasks, and counts the rest."
        )
    if not all(attempt.lines for attempt in attempts):
        note += " Not every task has recorded lines: its stack is known only where it was sampled."
    return note
