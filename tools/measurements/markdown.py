"""The Markdown that all the tables share."""

from collections.abc import Iterable

from tools.measurements import store


def format_table(headings: list[str], rows: Iterable[list[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def format_caption(name: str, method: str) -> str:
    """Return the caption of measurement `name`: `method`, the versions and the command."""
    versions = ", ".join(" ".join(pair) for pair in store.load_result(name)["versions"].items())
    command = f"python -m tools.measurements {name}"
    return f"\n\n<small>{method} {versions}. To repeat it: `{command}`.</small>"


def format_outcome(outcome: str) -> str:
    """Return a result of `workloads.classify_outcome`, in bold if the limit was enforced."""
    return f"**{outcome}**" if outcome == "stopped" else outcome
