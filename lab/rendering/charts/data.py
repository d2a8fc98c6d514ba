"""Check a chart's rows, and describe them in words."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

from lab.errors import LabError
from lab.rendering.formatting import escape_unprintable

MAX_SERIES_COUNT = 5
_MAX_DESCRIBED_ROWS = 12


@dataclass
class ChartData:
    title: str
    unit: str
    limit: float | None
    label_heading: str
    labels: list[Any]
    # By heading. A missing value is NaN.
    series: dict[str, list[float]]

    def format_value(self, value: float) -> str:
        if math.isnan(value):
            return "no value"
        number = f"{value:,.0f}" if abs(value) >= 100 else f"{float(f'{value:.3g}'):g}"
        return f"{number} {self.unit}".rstrip()

    def describe_chart(self, kind: str) -> str:
        """Return the alt text. Of many rows, it has an evenly spaced sample and the last."""
        sentences = [f"{kind}: {self.title.rstrip('.')}."]
        count = len(self.labels)
        for index in sorted({*range(0, count, math.ceil(count / _MAX_DESCRIBED_ROWS)), count - 1}):
            values = (
                f"{heading} {self.format_value(values[index])}"
                for heading, values in self.series.items()
            )
            label = format_label(self.labels[index])
            sentences.append(f"{self.label_heading} {label}: {', '.join(values)}.".lstrip())
        if self.limit is not None:
            sentences.append(f"The limit is {self.format_value(self.limit)}.")
        return " ".join(sentences)


def format_label(label: object) -> str:
    return f"{label:g}" if isinstance(label, float) else escape_unprintable(str(label))


def parse_rows(
    rows: Sequence[Mapping[str, Any]],
    title: str,
    unit: str,
    limit: float | None,
    *,
    has_numeric_labels: bool = False,
) -> ChartData:
    rows = list(rows)
    if not rows or not all(isinstance(row, Mapping) for row in rows):
        raise LabError('rows must be a list of dicts, such as [{"pool": "gevent", "time": 3.0}].')
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    if not 2 <= len(headings) <= MAX_SERIES_COUNT + 1:
        raise LabError(
            f"A chart needs a column of labels and 1 to {MAX_SERIES_COUNT} columns of numbers, "
            f"but rows has the columns {headings}."
        )

    def parse_column(heading: str) -> list[float]:
        return [
            _parse_number(f"rows[{index}][{heading!r}]", row.get(heading))
            for index, row in enumerate(rows)
        ]

    first, *others = headings
    return ChartData(
        format_label(title),
        format_label(unit),
        None if limit is None else _parse_number("limit", limit),
        format_label(first),
        parse_column(first) if has_numeric_labels else [row.get(first, "") for row in rows],
        {format_label(heading): parse_column(heading) for heading in others},
    )


def _parse_number(name: str, value: object) -> float:
    if value is None:
        return math.nan
    if not isinstance(value, Real) or math.isinf(value):
        raise LabError(f"{name} must be a finite number or None, not {value!r}.")
    return float(value)
