"""Charts of measurements, in the timeline's colors."""

from collections.abc import Mapping, Sequence
from typing import Any

lazy from matplotlib.figure import Figure

from lab.rendering.charts.data import parse_rows
lazy from lab.rendering.charts import figures

__all__ = ["bar_chart", "line_chart"]


def bar_chart(
    rows: Sequence[Mapping[str, Any]], *, title: str, unit: str = "", limit: float | None = None
) -> Figure:
    """Return a matplotlib figure with a group of horizontal bars for each row.

    ```python
    lab.bar_chart([{"pool": run.pool, "body": run.body_ran} for run in report], title="Run time")
    ```

    Args:
        rows: As for `lab.table`. The first column has the labels. Each other column, of at most
            five, is a series of numbers, in which `None` is a missing value.
        title: What the chart shows.
        unit: The unit of the numbers, such as `"s"`.
        limit: Draw a dashed line at this value.
    """
    return figures.draw_bars(parse_rows(rows, title, unit, limit))


def line_chart(
    rows: Sequence[Mapping[str, Any]], *, title: str, unit: str = "", limit: float | None = None
) -> Figure:
    """Return a matplotlib figure with a line for each column but the first, which holds x.

    The arguments are those of `bar_chart`.
    """
    return figures.draw_lines(parse_rows(rows, title, unit, limit, has_numeric_labels=True))
