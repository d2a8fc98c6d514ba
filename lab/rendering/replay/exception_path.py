"""An exception on its way up a call stack, and why each `except` clause matches it or not."""

import re
from dataclasses import dataclass, field

from lab.model import Interrupt, Stack
from lab.rendering.replay.prose import format_code
from lab.rendering.replay.schema import ExceptionView, Prose
from lab.rendering.replay.source import Clause

# An interrupt's lineage is recorded only if it escapes, or if its handler's lines are recorded.
_EXCEPTION = ["builtins.Exception", "builtins.BaseException"]
_TIMEOUT = ["gevent.timeout.Timeout", "builtins.BaseException"]
INTERRUPT_LINEAGES = {
    "Timeout": _TIMEOUT,
    "HardTimeLimit": ["celery_timeout_agent.guard.HardTimeLimit", *_TIMEOUT],
    "SystemExit": ["builtins.SystemExit", "builtins.BaseException"],
    "SoftTimeLimitExceeded": ["billiard.exceptions.SoftTimeLimitExceeded", *_EXCEPTION],
    "Retry": [
        *(f"celery.exceptions.{name}" for name in ("Retry", "TaskPredicate", "CeleryError")),
        *_EXCEPTION,
    ],
}


@dataclass(eq=False)
class ExceptionPath:
    """`stack` is where it was raised, and `depth` the index of the frame that it has reached."""

    lineage: list[str]
    stack: Stack
    depth: int
    interrupt: Interrupt | None = None
    status: str = "raised"
    # The clause that it last entered, in the frame at `depth`.
    clause: Clause | None = None
    matched_class: str | None = None
    tested_clauses: set[tuple[int, Clause]] = field(default_factory=set)

    def __post_init__(self) -> None:
        # `stack` follows the lines of the handlers, and this does not.
        self.traceback = self.stack

    @property
    def hierarchy(self) -> list[str]:
        names = [name.rpartition(".")[2] for name in self.lineage if name != "builtins.object"]
        return names or ["exception"]

    @property
    def name(self) -> Prose:
        return format_code(self.hierarchy[0])

    @property
    def is_group(self) -> bool:
        return "BaseExceptionGroup" in self.hierarchy

    def build_view(self) -> ExceptionView:
        hierarchy = self.hierarchy
        return {
            "name": hierarchy[0],
            "depth": self.depth,
            "status": self.status,
            "hierarchy": hierarchy if len(hierarchy) > 1 else [],
            "matched": self.matched_class,
        }

    def find_named_class(self, clause: Clause) -> str | None:
        """Return the first class of the hierarchy that `clause` names. An alias names none."""
        names = re.findall(r"\w+", clause.classes) or ["BaseException"]
        return next((name for name in self.hierarchy if name in names), None)

    def explain_match(self, clause: Clause) -> Prose:
        named_class = self.find_named_class(clause)
        if not clause.classes:
            return "a bare `except:` catches every `BaseException`"
        if clause.is_star and self.is_group:
            return f"the group holds an instance of {format_code(clause.classes)}"
        if named_class is None:
            return f"{self.name} is an instance of {format_code(clause.classes)}"
        if named_class == self.hierarchy[0]:
            return f"the clause names {self.name}"
        return f"{self.name} is a subclass of {format_code(named_class)}"

    def explain_skip(self, clause: Clause) -> Prose:
        classes = format_code(clause.classes)
        if clause.is_star and self.is_group:
            return f"no exception that is left in the group is an instance of {classes}"
        if clause.classes == "Exception":
            return f"{self.name} inherits from `BaseException`, not from `Exception`"
        if named_class := self.find_named_class(clause):  # Such as `requests.Timeout`.
            names = re.findall(r"[\w.]+", clause.classes)
            namesake = next((name for name in names if name.endswith(named_class)), named_class)
            actual = format_code(self.lineage[self.hierarchy.index(named_class)])
            return f"{format_code(namesake)} is a different class from {actual}"
        if "Exception" in re.findall(r"\w+", clause.classes) or clause.classes.startswith("("):
            return f"{self.name} is a subclass of none of {classes}"
        return f"{self.name} is not a subclass of {classes}"
