"""Check the values that a user passes to a run."""

import json
from typing import Any

from lab.errors import LabError


def check_number(name: str, value: Any, maximum: float, *, allow_zero: bool = False) -> None:
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    if not is_number or not 0 <= value <= maximum or not (value or allow_zero):
        minimum = "from 0" if allow_zero else "above 0 and up"
        raise LabError(f"{name} must be a number {minimum} to {maximum:g}, not {value!r}.")


def check_json(name: str, value: Any) -> None:
    try:
        json.dumps(value)
    except (TypeError, ValueError) as error:
        raise LabError(f"{name} must be JSON data, to reach the worker: {error}.") from None
