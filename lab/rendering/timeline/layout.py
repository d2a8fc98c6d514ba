"""Lay lanes out on a page, from top to bottom."""

import math
from collections import Counter, defaultdict
from typing import NamedTuple

from lab.rendering.timeline.label_placement import LabelBox, place_labels
from lab.rendering.timeline.lanes import Lane, Mark, Row, Span
from lab.rendering.timeline.scene import (
    Point,
    Scene,
    Shape,
    Text,
    estimate_text_width,
    make_marker,
    make_rectangle,
    truncate_to_width,
    wrap_to_width,
)

MARGIN = 12
_ROW_NAME_WIDTH = 44
_BAR_HEIGHT = 20
_LINE_HEIGHT = 16
_MAX_LABELS = 9


class Style(NamedTuple):
    label: str
    fill: str
    text_color: str
    height: float = _BAR_HEIGHT
    hatch: str | None = None


# In drawing order.
STYLES = {
    "line": Style("", "faint", "muted", 2),
    "scheduled": Style("not yet due", "faint", "muted", 6),
    "queued": Style("in the queue", "muted", "muted", 4),
    "idle": Style("", "faint", "muted", 8),
    "waiting": Style("waiting on I/O", "waiting", "foreground"),
    "waiting_overdue": Style(
        "waiting, past the limit", "waiting_overdue", "foreground", hatch="overdue"
    ),
    "running": Style("running", "running", "background"),
    "blocking": Style("", "running", "background"),
    "running_overdue": Style("running past the limit", "overdue", "background", hatch="background"),
    "timer_overdue": Style("timer overdue", "faint", "foreground", hatch="muted"),
}


class Page:
    """Builds a scene whose axis spans `seconds`. `y` is the bottom of the content so far."""

    def __init__(self, width: float, seconds: float) -> None:
        self.scene = Scene(width)
        self.seconds = seconds
        self.left, self.right = MARGIN + _ROW_NAME_WIDTH, width - MARGIN - 8
        self.y: float = MARGIN
        # The top of the first lane, and the y of the last axis.
        self.plot_top = self.plot_bottom = 0.0
        # For each style drawn so far, whether a bar has its label. The legend lists the rest.
        self._labeled_styles: dict[str, bool] = {}

    def scale_time(self, at: float) -> float:
        return self.left + (self.right - self.left) * min(max(at / self.seconds, 0), 1)

    def _add_items(self, *items: Shape | Text) -> None:
        self.scene.items += items

    def add_paragraph(
        self, text: str, color: str = "foreground", size: float = 12, bold: bool = False
    ) -> None:
        for line in wrap_to_width(text, self.scene.width - 2 * MARGIN, size, bold):
            self.y += size * 1.35
            self._add_items(Text(MARGIN, self.y - size * 0.3, line, color, size, bold))

    def add_separator(self) -> None:
        self.y += 12
        line = [(MARGIN, self.y), (self.scene.width - MARGIN, self.y)]
        self._add_items(Shape([line], "faint", 1))
        self.y += 10

    def add_axis(self) -> None:
        self.y += 8
        self.plot_top, self.plot_bottom = self.plot_top or self.y, self.y
        min_step = self.seconds * 70 / (self.right - self.left)
        power = 10 ** math.floor(math.log10(min_step))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= min_step)
        ticks = [step * index for index in range(int(self.seconds / step) + 1)]
        lines = [[(self.scale_time(at), self.y), (self.scale_time(at), self.y + 4)] for at in ticks]
        self._add_items(Shape([[(self.left, self.y), (self.right, self.y)], *lines], "muted", 1))
        for at in ticks:
            self._add_items(
                Text(self.scale_time(at), self.y + 17, f"{at:g} s", "muted", 11, anchor="middle")
            )
        self.y += 22

    def add_legend(self) -> None:
        x: float = self.scene.width
        for name, is_labeled in self._labeled_styles.items():
            style = STYLES[name]
            if is_labeled or not style.label:
                continue
            width = 40 + estimate_text_width(style.label, 11)
            if x + width > self.scene.width:
                x, self.y = MARGIN, self.y + 20
            swatch_style = style._replace(height=min(style.height, 12))
            self._draw_bars([(x, x + 20)], self.y - 9, swatch_style, [])
            self._add_items(Text(x + 26, self.y - 5, style.label, "muted", 11))
            x += width

    def add_lane(self, lane: Lane) -> None:
        self.y += 10
        self.add_paragraph(f"{lane.title} {lane.note}", size=12.5, bold=True)
        self.add_paragraph(lane.warning and f"Findings: {lane.warning}", "overdue", 11.5)
        self.plot_top = self.plot_top or self.y
        marks = [(row, mark) for row in lane.rows for mark in row.marks if mark.at <= self.seconds]
        above = self._place_labels([pair for pair in marks if not pair[1].below])
        below = self._place_labels([pair for pair in marks if pair[1].below])
        top = self.y + 4 + _LINE_HEIGHT * max((box.row + 1.3 for *_, box in above), default=0)
        row_centers, self.y = {}, top
        for row in lane.rows:
            draw_row = self._draw_counts if row.count_changes else self._draw_row
            row_centers[id(row)] = draw_row(row)
        for row, mark, box in above:
            end_y = top - 3 - _LINE_HEIGHT * (box.row + 1)
            self._draw_leader_line(box, row_centers[id(row)], end_y, mark)
        for row, mark, box in below:
            end_y = self.y + _LINE_HEIGHT * (box.row + 1) - 2
            self._draw_leader_line(box, row_centers[id(row)], end_y, mark)
        for _, mark, box in above:
            self._draw_label(box, top - 7 - _LINE_HEIGHT * box.row, mark)
        for _, mark, box in below:
            self._draw_label(box, self.y + _LINE_HEIGHT * (box.row + 1) - 4, mark)
        self._draw_markers(marks, row_centers)
        self.y += _LINE_HEIGHT * max((box.row + 1 for *_, box in below), default=0)

    def _place_labels(self, marks: list[tuple[Row, Mark]]) -> list[tuple[Row, Mark, LabelBox]]:
        """Place one label for each distinct text, at its first mark and with its count."""
        counts = Counter(mark.label for _, mark in marks)
        first_marks = {mark.label: (row, mark) for row, mark in reversed(marks)}
        selected = sorted(
            first_marks.values(), key=lambda pair: (pair[1].shape == "diamond", pair[1].at)
        )
        if len(selected) > _MAX_LABELS:
            selected = [*selected[: _MAX_LABELS - 1], selected[-1]]
        max_width = self.scene.width - 2 * MARGIN
        labeled = []
        for row, mark in selected:
            suffix = f" ×{counts[mark.label]:,}" if counts[mark.label] > 1 else ""
            text = truncate_to_width(mark.label, max_width * 0.9, 12, mark.below)
            labeled.append((row, mark._replace(label=text + suffix)))
        labels = [
            (self.scale_time(mark.at), estimate_text_width(mark.label, 12, mark.below))
            for _, mark in labeled
        ]
        boxes = place_labels(labels, MARGIN, MARGIN + max_width)
        return [(row, mark, box) for (row, mark), box in zip(labeled, boxes, strict=True)]

    def _draw_leader_line(self, box: LabelBox, start_y: float, end_y: float, mark: Mark) -> None:
        line = [[(box.anchor_x, start_y), (box.anchor_x, end_y)]]
        self._add_items(Shape(line, mark.color, 1, dashed=mark.shape == "deadline"))

    def _draw_label(self, box: LabelBox, baseline: float, mark: Mark) -> None:
        # Fonts differ in width, so a label to the left of its leader line is right-aligned.
        is_right_aligned = box.right < box.anchor_x
        backdrop = make_rectangle(box.left - 1, baseline - 11, box.right + 1, baseline + 3)
        self._add_items(
            Shape([backdrop], "background"),
            Text(
                box.right if is_right_aligned else box.left,
                baseline,
                mark.label,
                mark.color,
                bold=mark.below,
                anchor="end" if is_right_aligned else "start",
            ),
        )

    def _draw_markers(self, marks: list[tuple[Row, Mark]], row_centers: dict[int, float]) -> None:
        shapes = []
        distinct = {
            (id(row), round(self.scale_time(mark.at) / 3), mark.shape): (row, mark)
            for row, mark in marks
        }
        for row, mark in sorted(distinct.values(), key=lambda pair: pair[1].shape != "deadline"):
            x, center = self.scale_time(mark.at), row_centers[id(row)]
            if mark.shape == "deadline":
                self._add_items(Shape([[(x, center - 13), (x, center + 13)]], "foreground", 2))
            else:
                outline, shape = make_marker(mark.shape, x, center, mark.color)
                self._add_items(outline)
                shapes.append(shape)
        self._add_items(*shapes)

    def _draw_row(self, row: Row) -> float:
        """Draw the spans of `row`, and return the y of its center."""
        center = self.y + _BAR_HEIGHT / 2
        self.y += _BAR_HEIGHT + 4
        self._add_items(Text(MARGIN, center + 4, row.name, "muted", 11))
        groups: dict[tuple[str, str | None], list[Span]] = defaultdict(list)
        for span in row.spans:
            if span.ended_at > span.started_at:
                groups[span.style, span.label].append(span)
        order = list(STYLES)
        keys = sorted(groups, key=lambda key: order.index(key[0]))
        layers = [(name, label, self._merge_spans(groups[name, label])) for name, label in keys]
        marker_ranges = [
            (self.scale_time(mark.at) - 7, self.scale_time(mark.at) + 7) for mark in row.marks
        ]
        texts = []
        for index, (name, label, bars) in enumerate(layers):
            style = STYLES[name]
            covered = [bar for *_, later in layers[index + 1 :] for bar in later] + marker_ranges
            text = style.label if label is None else label
            text_width = estimate_text_width(text, 11) + 8
            gap = _find_label_range(bars, covered, text_width) if text else None
            if gap is None and name == "blocking":
                text = text.rpartition(" for ")[0]
                gap = _find_label_range(bars, covered, estimate_text_width(text, 11) + 8)
            self._draw_bars(bars, center, style, [gap] if gap else [])
            if gap:
                texts.append(
                    Text(sum(gap) / 2, center + 4, text, style.text_color, 11, anchor="middle")
                )
            if (label is None or name == "timer_overdue") and _find_label_range(bars, covered, 10):
                was_labeled = self._labeled_styles.get(name, False)
                self._labeled_styles[name] = was_labeled or gap is not None
        self._add_items(*texts)
        return center

    def _merge_spans(self, spans: list[Span]) -> list[tuple[float, float]]:
        """Return bars at least a pixel wide, with adjacent ones merged."""
        bars: list[tuple[float, float]] = []
        for span in sorted(spans):
            left = self.scale_time(span.started_at)
            right = max(self.scale_time(span.ended_at), left + 1)
            if bars and left <= bars[-1][1] + 0.5:
                bars[-1] = bars[-1][0], max(right, bars[-1][1])
            else:
                bars.append((left, right))
        return bars

    def _draw_bars(
        self,
        bars: list[tuple[float, float]],
        center: float,
        style: Style,
        gaps: list[tuple[float, float]],
    ) -> None:
        """Draw bars, leaving `gaps` clear for text."""
        top, bottom = center - style.height / 2, center + style.height / 2
        self._add_items(
            Shape([make_rectangle(left, top, right, bottom) for left, right in bars], style.fill)
        )
        if style.hatch:
            starts = (
                x for left, right in bars for x in range(round(left) + 1, round(right) - 6, 7)
            )
            self._add_items(Shape([[(x, bottom), (x + 6, top)] for x in starts], style.hatch, 0.8))
        for left, right in gaps:
            if style.hatch or style.height < _BAR_HEIGHT:
                half_height = _BAR_HEIGHT / 2
                backdrop = make_rectangle(left, center - half_height, right, center + half_height)
                self._add_items(Shape([backdrop], style.fill if style.hatch else "background"))

    def _draw_counts(self, row: Row) -> float:
        """Draw a count over time as an area, with the highest value in each pixel."""
        changes = sorted(row.count_changes, reverse=True)
        heights, count = [], 0
        for x in range(round(self.left), round(self.right) + 1):
            highest = count
            while changes and self.scale_time(changes[-1][0]) <= x + 1:
                count += changes.pop()[1]
                highest = max(highest, count)
            heights.append((x, highest))
        peak = max(height for _, height in heights) or 1
        self._add_items(
            Text(self.left, self.y + 11, f"{row.count_label}: up to {peak:,}", "muted", 11)
        )
        self.y += 46
        baseline = self.y - 4
        outline: list[Point] = [(x, baseline - 26 * height / peak) for x, height in heights]
        self._add_items(
            Text(MARGIN, baseline - 8, row.name, "muted", 11),
            Shape([[(self.left, baseline), *outline, (self.right, baseline)]], row.color),
            Shape([[(self.left, baseline), (self.right, baseline)]], "faint", 1),
        )
        return baseline


def _find_label_range(
    bars: list[tuple[float, float]], covered: list[tuple[float, float]], width: float
) -> tuple[float, float] | None:
    """Return the central `width` pixels of the longest uncovered range of `bars`, or None."""
    best = (0.0, 0.0)
    for left, right in (bar for bar in bars if bar[1] - bar[0] >= width):
        for start, end in [*sorted(covered), (right, right)]:
            best = max(best, (min(start, right) - left, left))
            left = max(left, end)
    length, left = best
    center = left + length / 2
    return (center - width / 2, center + width / 2) if length >= width else None
