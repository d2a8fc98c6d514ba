"""The stored states and the side effects up to an instant."""

from bisect import bisect_right
from collections import Counter, defaultdict

from lab.analysis import AnalyzedRun
from lab.model import Task
from lab.rendering import formatting
from lab.rendering.replay.lifecycle import STATE_TONES, format_result
from lab.rendering.replay.prose import format_code
from lab.rendering.replay.schema import Activity, BackendView

_MAX_EFFECT_LABELS = 6


class BackendHistory:
    """`names` has the tasks that the replay follows. The others are counted by their last state."""

    def __init__(self, run: AnalyzedRun, names: dict[Task, str]) -> None:
        self._names, self._other_count = names, len(run.tasks) - len(names)
        self._other_write_times: dict[str, list[float]] = defaultdict(list)
        for task in run.tasks:
            if task not in names and task.writes:
                self._other_write_times[task.state].append(task.writes[-1].at)
        effects = [effect for attempt in run.attempts for effect in attempt.effects]
        self._effects = sorted(effects + run.loose_effects)
        for times in self._other_write_times.values():
            times.sort()

    def count_other_states(self, at: float) -> str:
        counts = {name: bisect_right(times, at) for name, times in self._other_write_times.items()}
        counts["not final"] = self._other_count - sum(counts.values())
        return ", ".join(f"{count:,} {state}" for state, count in counts.items() if count)

    def build_view(self, at: float) -> BackendView:
        states = [self._describe_state(task, name, at) for task, name in self._names.items()]
        if self._other_count:
            text = self.count_other_states(at).replace("`", "'")
            states.append({"name": "Other tasks", "text": text, "tone": "muted"})
        effect_count = bisect_right(self._effects, at, key=lambda effect: effect.at)
        counts = Counter(effect.label for effect in self._effects[:effect_count])
        effects = [
            formatting.truncate_text(label, 48) + f" ×{count:,}" * (count > 1)
            for label, count in list(counts.items())[:_MAX_EFFECT_LABELS]
        ]
        if len(counts) > _MAX_EFFECT_LABELS:
            effects.append(f"and {len(counts) - _MAX_EFFECT_LABELS:,} more")
        return {"states": states, "effects": effects}

    def _describe_state(self, task: Task, name: str, at: float) -> Activity:
        writes = [write for write in task.writes if write.at <= at]
        if not writes:
            return {"name": name, "text": "`PENDING`", "tone": "muted"}
        text = format_code(format_result(task, writes[-1]))
        if len(writes) > 1 and writes[-2].state not in ("STARTED", writes[-1].state):
            text += f", was {format_code(writes[-2].state)}"
        return {"name": name, "text": text, "tone": STATE_TONES.get(writes[-1].state, "ink")}
