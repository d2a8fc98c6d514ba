"""Locate the lessons that were installed with the lab."""

from pathlib import Path

from lab.errors import LabError

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
# In a wheel, and in a checkout.
_LESSON_DIRECTORIES = _PACKAGE_DIRECTORY / "lessons", _PACKAGE_DIRECTORY.parent / "notebooks"


def find_lesson_files() -> list[Path]:
    for directory in _LESSON_DIRECTORIES:
        if lesson_files := sorted(directory.glob("[0-9][0-9]-*.ipynb")):
            return lesson_files
    raise LabError(f"There are no lessons in {_LESSON_DIRECTORIES[0]}. Install the lab again.")
