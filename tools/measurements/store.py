"""Read and write the results in results/NAME.json."""

import json
import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypedDict

Rows = dict[str, Any]
_RESULTS_DIRECTORY = Path(__file__).with_name("results")


class Result(TypedDict):
    """The measured `rows`, and the `versions` of the software that produced them."""

    versions: dict[str, str]
    rows: Rows


def build_result(rows: Rows, *distributions: str) -> Result:
    versions = {name: version(name) for name in distributions}
    return {"versions": {**versions, "Python": platform.python_version()}, "rows": rows}


def load_result(name: str) -> Result:
    result: Result = json.loads((_RESULTS_DIRECTORY / f"{name}.json").read_bytes())
    return result


def load_rows(name: str) -> Rows:
    return load_result(name)["rows"]


def save_result(name: str, result: Result) -> bool:
    """Store `result`, and return whether its rows differ from those that it replaces."""
    file = _RESULTS_DIRECTORY / f"{name}.json"
    changed = not file.exists() or load_rows(name) != result["rows"]
    file.write_text(json.dumps(result, indent=1) + "\n")
    return changed
