"""Draw charts with matplotlib. Import this lazily."""

import math
import textwrap
from collections.abc import Sequence

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from lab.rendering.charts.data import ChartData, format_label
from lab.rendering.themed_figure import POINTS_PER_INCH, ThemedFigure
from lab.rendering.timeline import NARROW
from lab.rendering.timeline.scene import COLORS, wrap_to_width

_WIDTH = 560
_BAR_HEIGHT, _LINE_HEIGHT, _TITLE_LINE_HEIGHT = 20, 17, 20
_LABEL_CHARACTERS = 16
_SERIES_COLORS = [
    COLORS[name].light for name in ("running", "overdue", "success", "effect", "muted")
]
# With these, no series is identified by its color alone.
_MARKERS, _HATCHES = "osD^v", ["", "///", "..", "\\\\\\", "xx"]
_BACKGROUND, _FOREGROUND, _MUTED, _FAINT = (
    COLORS[name].light for name in ("background", "foreground", "muted", "faint")
)
_apply_style = matplotlib.rc_context(
    {
        "font.size": 12,
        "text.color": _FOREGROUND,
        "text.parse_math": False,
        "figure.facecolor": _BACKGROUND,
        "axes.facecolor": _BACKGROUND,
        "axes.edgecolor": _MUTED,
        "axes.labelcolor": _MUTED,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.axisbelow": True,
        "grid.color": _FAINT,
        "xtick.color": _MUTED,
        "ytick.color": _MUTED,
        "legend.frameon": False,
    }
)


class _Chart(ThemedFigure):
    def render_narrow_svg(self) -> str:
        size, title = tuple(self.get_size_inches()), self.get_suptitle()
        lines = _wrap_title(title, NARROW)
        added_height = _TITLE_LINE_HEIGHT * (len(lines) - len(title.splitlines()))
        self.set_size_inches(NARROW / POINTS_PER_INCH, size[1] + added_height / POINTS_PER_INCH)
        self.texts[0].set_text("\n".join(lines))
        try:
            return self.render_svg()
        finally:
            self.set_size_inches(*size)
            self.texts[0].set_text(title)


def _wrap_title(title: str, width: float) -> list[str]:
    return wrap_to_width(title, width - 16, 14, bold=True)


@_apply_style
def draw_bars(data: ChartData) -> ThemedFigure:
    labels = [textwrap.fill(format_label(label), _LABEL_CHARACTERS) for label in data.labels]
    label_height = _LINE_HEIGHT * max(label.count("\n") + 1 for label in labels)
    group_height = max(_BAR_HEIGHT * len(data.series), label_height) + 12
    figure, axes = _create_chart(data, "Bar chart", group_height * len(labels) + 30)
    thickness = _BAR_HEIGHT / group_height
    handles: list[Artist] = []
    for index, values in enumerate(data.series.values()):
        offset = (index - (len(data.series) - 1) / 2) * thickness
        positions = [row_index + offset for row_index in range(len(labels))]
        widths = [0 if math.isnan(value) else value for value in values]
        bars = axes.barh(positions, widths, thickness * 0.9, color=_SERIES_COLORS[index])
        for bar in bars:
            bar.set(hatch=_HATCHES[index], hatchcolor=_BACKGROUND, hatch_linewidth=0.5)
        backdrop = {"facecolor": _BACKGROUND, "linewidth": 0, "pad": 1}
        axes.bar_label(bars, list(map(data.format_value, values)), padding=4, bbox=backdrop)
        handles.append(bars[0])
    axes.set_yticks(range(len(labels)), labels, color=_FOREGROUND)
    axes.tick_params(axis="y", length=0)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.margins(x=0.2)
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(lambda value, _: data.format_value(value))
    if data.limit is not None:
        handles.append(axes.axvline(data.limit, color=_FOREGROUND, ls="--", lw=1))
    _add_legend(figure, data, handles)
    return figure


@_apply_style
def draw_lines(data: ChartData) -> ThemedFigure:
    figure, axes = _create_chart(data, "Line chart", 240)
    handles: list[Artist] = []
    for index, values in enumerate(data.series.values()):
        x_values, y_values = zip(*sorted(zip(data.labels, values, strict=True)), strict=True)
        handles += axes.plot(
            x_values,
            y_values,
            color=_SERIES_COLORS[index],
            marker=_MARKERS[index],
            markevery=math.ceil(len(values) / 20),
            linewidth=2,
        )
    if data.limit is not None:
        handles.append(axes.axhline(data.limit, color=_FOREGROUND, ls="--", lw=1))
    if axes.dataLim.ymin >= 0:
        axes.set_ylim(bottom=0)
    axes.set_xlabel(data.label_heading)
    axes.grid(axis="y")
    is_integer = all(value.is_integer() for value in data.labels)
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=is_integer))
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(lambda value, _: data.format_value(value))
    _add_legend(figure, data, handles)
    return figure


def _create_chart(data: ChartData, kind: str, plot_height: float) -> tuple[ThemedFigure, Axes]:
    title_lines = _wrap_title(data.title, _WIDTH)
    legend_row_count = math.ceil(len(_list_legend_labels(data)) / _count_legend_columns(data))
    height = plot_height + _TITLE_LINE_HEIGHT * (len(title_lines) + legend_row_count) + 24
    size = _WIDTH / POINTS_PER_INCH, height / POINTS_PER_INCH
    figure = _Chart(size, 2 * POINTS_PER_INCH)
    figure.set_layout_engine("constrained", w_pad=0.12, h_pad=0.1)
    figure.description = data.describe_chart(kind)
    figure.suptitle("\n".join(title_lines), x=0.02, ha="left", size=14, weight="bold")
    return figure, figure.add_subplot()


def _list_legend_labels(data: ChartData) -> list[str]:
    limit_labels = [] if data.limit is None else [f"limit: {data.format_value(data.limit)}"]
    return [*data.series, *limit_labels]


def _count_legend_columns(data: ChartData) -> int:
    """Return how many entries fit side by side in the narrow layout."""
    return max(1, NARROW // (50 + 7 * max(map(len, _list_legend_labels(data)))))


def _add_legend(figure: ThemedFigure, data: ChartData, handles: Sequence[Artist]) -> None:
    figure.legend(
        handles,
        _list_legend_labels(data),
        loc="outside lower left",
        ncols=_count_legend_columns(data),
        columnspacing=1.2,
        handletextpad=0.5,
    )
