"""Arrange labels in rows, so that none overlap and few cross another label's leader line."""

from collections.abc import Sequence
from typing import NamedTuple

_GAP = 4
_CROSSING_COST = 10


class LabelBox(NamedTuple):
    """A label's position. Its leader line is at `anchor_x`, and row 0 is nearest to the lane."""

    anchor_x: float
    left: float
    right: float
    row: int


def place_labels(
    labels: Sequence[tuple[float, float]], left: float, right: float
) -> list[LabelBox]:
    """Return a box between `left` and `right` for each `(anchor_x, width)` in `labels`."""
    by_anchor = sorted(range(len(labels)), key=lambda index: labels[index][0])
    by_width = sorted(by_anchor, key=lambda index: labels[index][1])
    orders = by_anchor[::-1], by_anchor, by_width, by_width[::-1]
    layouts = (_place_in_order(labels, order, left, right) for order in orders)
    return min(layouts, key=_compute_layout_cost)


def _place_in_order(
    labels: Sequence[tuple[float, float]], order: list[int], left: float, right: float
) -> list[LabelBox]:
    """Greedily give each label, in `order`, the free position with the lowest cost."""
    boxes: dict[int, LabelBox] = {}
    for position, index in enumerate(order):
        anchor_x, width = labels[index]
        adjacent_edges = anchor_x + _GAP, anchor_x - _GAP - width
        left_edges = [x for x in adjacent_edges if left <= x <= right - width]
        left_edges = left_edges or [max(left, min(anchor_x - width / 2, right - width))]
        placed = list(boxes.values())
        pending_anchors = [labels[later][0] for later in order[position + 1 :]]
        candidates = (
            LabelBox(anchor_x, x, x + width, row)
            for row in range(len(boxes) + 1)
            for x in left_edges
        )
        boxes[index] = min(
            (
                box
                for box in candidates
                if not any(_is_overlapping_box(box, other) for other in placed)
            ),
            key=lambda box: (
                _CROSSING_COST * _count_crossings(box, placed)
                + box.row
                + sum(_is_covering_x(box, x) for x in pending_anchors)
            ),
        )
    return [boxes[index] for index in range(len(labels))]


def _is_overlapping_box(box: LabelBox, other: LabelBox) -> bool:
    return box.row == other.row and box.left < other.right + _GAP and other.left < box.right + _GAP


def _is_covering_x(box: LabelBox, x: float) -> bool:
    return box.left - 2 < x < box.right + 2


def _count_crossings(box: LabelBox, others: list[LabelBox]) -> int:
    return sum(
        _is_covering_x(box, other.anchor_x)
        if other.row > box.row
        else _is_covering_x(other, box.anchor_x)
        for other in others
        if other is not box
    )


def _compute_layout_cost(boxes: list[LabelBox]) -> tuple[int, int]:
    return sum(_count_crossings(box, boxes) for box in boxes), sum(box.row for box in boxes)
