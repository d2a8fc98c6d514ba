"""One run's record, and the tasks and workers that are built from it."""

from typing import Any, NotRequired, TypedDict

from celery_timeout_agent.protocol import Event
from lab.errors import make_unknown_name_error
from lab.model.entities import Attempt, Effect, Task, WorkerRecord


class Excerpt(TypedDict):
    """The source of one of the user's functions, from its first decorator on."""

    file: str
    line: int
    text: str


class RecordFields(TypedDict):
    target: str
    server: str
    backend_latency_ms: float
    cut_off: str | None
    sources: dict[str, str]  # The text of each line that an event mentions, by "file:line".
    excerpts: NotRequired[list[Excerpt]]  # The functions that ran. Format 1 has none.
    logs: dict[str, str]  # By worker name.


class RunRecord(RecordFields):
    """Everything that is saved of a run. All else is derived from it."""

    events: list[Event]


class Run:
    """The workers, tasks and attempts of one run. It is empty until a `RunBuilder` fills it.

    The state, times and effects of the first task that was sent are also attributes of the run.
    """

    def __init__(self, record: RunRecord) -> None:
        self.record = record
        self.ended_at = 0.0
        self.workers: list[WorkerRecord] = []
        """Every worker that was launched, in order."""
        self.tasks: list[Task] = []
        """Every task, in the order sent."""
        self.attempts: list[Attempt] = []
        """Every delivery of a task's message, retries included."""
        self.marks: list[Effect] = []
        """The labels that `mark()` put on the timeline."""
        self.loose_effects: list[Effect] = []
        """Effects from outside any body, such as a hook's or an inline errback's."""
        self.stalls: list[tuple[float, float]] = []

    @property
    def target(self) -> str:
        """The case, file or cell tasks that were run."""
        return self.record["target"]

    @property
    def server(self) -> str:
        """The broker's product and version."""
        return self.record["server"]

    @property
    def backend_latency_ms(self) -> float:
        return self.record["backend_latency_ms"]

    @property
    def cut_off(self) -> str | None:
        """Why the lab ended the run while tasks were still going, if it did."""
        return self.record["cut_off"]

    @property
    def logs(self) -> dict[str, str]:
        """The end of each worker's output, by the worker's name."""
        return self.record["logs"]

    def task(self, name: str) -> Task:
        """Return the first task with this name or id."""
        matches = self.named(name)
        if not matches:
            raise make_unknown_name_error(
                "task", name, (task.short_name for task in self.tasks), " in this run"
            )
        return matches[0]

    def named(self, name: str) -> list[Task]:
        """Return every task with this name or id, in the order sent."""
        return [task for task in self.tasks if name in (task.id, task.name, task.short_name)]

    @property
    def main(self) -> Task:
        """The first task that was sent."""
        return self.tasks[0] if self.tasks else Task("", "")

    @property
    def pool(self) -> str:
        return ", ".join(dict.fromkeys(worker.pool for worker in self.workers))

    @property
    def environment(self) -> dict[str, str | float | None]:
        versions = next((worker.versions for worker in self.workers if worker.versions), {})
        method = next(filter(None, (item.replaced_start_method for item in self.workers)), None)
        return {
            **versions,
            "server": self.server,
            "backend_latency_ms": self.backend_latency_ms,
            **({"replaced_start_method": method} if method else {}),
        }

    @property
    def state(self) -> str:
        return self.main.state

    @property
    def states(self) -> list[str]:
        return self.main.states

    @property
    def exception(self) -> str | None:
        return self.main.exception

    @property
    def result(self) -> Any:
        return self.main.result

    @property
    def result_after(self) -> float | None:
        return self.main.result_after

    @property
    def body_ran(self) -> float | None:
        return self.main.body_ran

    @property
    def finished(self) -> bool:
        return self.main.finished

    @property
    def effects(self) -> list[str]:
        return self.main.effects
