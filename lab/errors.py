"""The lab's exceptions."""

import difflib
from collections.abc import Iterable


class LabError(Exception):
    """Bad input or a broken set-up. The message names the cause and what to do."""

    def _render_traceback_(self) -> list[str]:
        # IPython displays this in place of the traceback, which has only the lab's own frames.
        return [f"LabError: {self}"]


class WorkerError(LabError):
    """A worker could not load the tasks, exceeded a resource limit or died."""


def make_unknown_name_error(
    kind: str, name: object, known_names: Iterable[str], scope: str = ""
) -> LabError:
    """Return the error for a `name` that is not in `known_names`, with the closest matches."""
    names = sorted(set(known_names))
    matches = difflib.get_close_matches(str(name), names, cutoff=0.5)
    if matches:
        hint = f"Did you mean {' or '.join(matches)}?"
    else:
        hint = f"Choose from: {', '.join(names[:40])}." if names else "There are none."
    return LabError(f"No {kind} named '{name}'{scope}. {hint}")
