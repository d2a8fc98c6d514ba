"""The exercises, in teaching order. Everything that shows or checks one reads it from here."""

import ast
import importlib
import re
from dataclasses import dataclass
from pathlib import Path
from random import Random
from types import ModuleType

from lab.errors import make_unknown_name_error
lazy from lab.workshop.checking.scenario import Scenario

_SLUGS = """
price_lookup account_export search_index login_codes partial_listing webhook ratings
video_preview card_charge page_pipeline incident
"""


@dataclass(frozen=True)
class Exercise:
    number: int
    slug: str

    @property
    def name(self) -> str:
        return f"{self.number:02}_{self.slug}"

    @property
    def file(self) -> str:
        """The path of the learner's copy, relative to the workspace."""
        return f"exercises/{self.name}.py"

    @property
    def directory(self) -> Path:
        return Path(__file__).parent / "exercises" / self.slug

    @property
    def starter(self) -> str:
        """The broken program, without the `noqa` comments that would reveal the fault."""
        return re.sub(r"  # noqa.*", "", self._read_file("starter.py"))

    @property
    def solution(self) -> str:
        """The fixed program. Its docstring explains the fix."""
        return self._read_file("solution.py")

    @property
    def title(self) -> str:
        return split_docstring(self.starter)[0].partition("\n")[0].removesuffix(".")

    @property
    def handouts(self) -> dict[str, str]:
        """The text of each additional file, by path relative to the workspace."""
        files = sorted(self.directory.glob("*.txt"))
        return {f"{self.slug}/{file.name}": self._read_file(file.name) for file in files}

    @property
    def hints(self) -> tuple[str, ...]:
        return tuple(self._module.HINTS)

    @property
    def misconception(self) -> str:
        return str(self._module.MISCONCEPTION)

    @property
    def lesson(self) -> str:
        return str(self._module.LESSON)

    @property
    def minutes(self) -> int:
        return int(self._module.MINUTES)

    def create_scenario(self, rng: Random) -> Scenario:
        scenario: Scenario = self._module.ExerciseScenario(rng)
        return scenario

    @property
    def _module(self) -> ModuleType:
        return importlib.import_module(f".exercises.{self.slug}", __package__)

    def _read_file(self, name: str) -> str:
        return (self.directory / name).read_text(encoding="utf-8")


EXERCISES = tuple(Exercise(number, slug) for number, slug in enumerate(_SLUGS.split(), 1))


def find_exercise(name: str | int) -> Exercise:
    """Accept `3`, `03`, `search_index`, `search-index`, `03_search_index` or the file's path."""
    key = Path(str(name)).name.removesuffix(".py").lower().replace("-", "_").lstrip("0")
    for exercise in EXERCISES:
        if key in (str(exercise.number), exercise.slug, exercise.name.lstrip("0")):
            return exercise
    raise make_unknown_name_error("exercise", name, (exercise.name for exercise in EXERCISES))


def split_docstring(program: str) -> tuple[str, str]:
    """Return a program's docstring, and the code after it."""
    tree = ast.parse(program)
    code = program.splitlines(keepends=True)[tree.body[0].end_lineno :]
    return ast.get_docstring(tree) or "", "".join(code).lstrip("\n")
