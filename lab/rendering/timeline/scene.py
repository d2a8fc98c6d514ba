"""A figure as plain shapes and text, in pixels, for the SVG and PNG renderers."""

import math
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from lab.rendering.formatting import escape_unprintable

Point = tuple[float, float]
# A notebook output's metadata holds the narrow layout and the alt text under this key.
METADATA_KEY = "celery-timeout-lab"


class Color(NamedTuple):
    """`css_name` is the suffix of its CSS classes, which stored notebook outputs contain."""

    css_name: str
    light: str
    dark: str


# Blue, vermilion and green are distinguishable with color blindness. Each also has its own marker
# shape or hatching.
COLORS = {
    "background": Color("paper", "#ffffff", "#1e2129"),
    "foreground": Color("ink", "#1f2328", "#e8edf2"),
    "muted": Color("muted", "#59636e", "#a9b3bf"),
    "faint": Color("faint", "#d9dee3", "#434a57"),
    "running": Color("work", "#0868a8", "#6cbcf0"),
    "waiting": Color("rest", "#d5e8f6", "#2b4760"),
    "overdue": Color("late", "#b84400", "#ff9f61"),
    "waiting_overdue": Color("laterest", "#fbe3d1", "#573a28"),
    "success": Color("good", "#00735a", "#55d3a8"),
    "effect": Color("effect", "#8a3b96", "#dfa6ea"),
}
# The side count and rotation, in sides, of each marker that is not drawn as a circle.
_MARKER_POLYGONS = {"diamond": (4, 0), "square": (4, 0.5), "triangle": (3, 0)}


class Shape(NamedTuple):
    """Filled polygons if `stroke_width` is 0, else polylines."""

    paths: Sequence[Sequence[Point]]
    color: str
    stroke_width: float = 0
    dashed: bool = False


class Text(NamedTuple):
    """`anchor` puts the text's `start`, `middle` or `end` at `x`. `y` is its baseline."""

    x: float
    y: float
    text: str
    color: str = "foreground"
    size: float = 12
    bold: bool = False
    anchor: str = "start"


def estimate_text_width(text: str, size: float = 12, bold: bool = False) -> float:
    """Return an upper bound in pixels for common sans-serif fonts. DejaVu is the widest."""
    return sum(map(_estimate_width_in_ems, escape_unprintable(text))) * size * (1.14 if bold else 1)


def _estimate_width_in_ems(character: str) -> float:
    if character in "ijlI.,:;'| ":
        return 0.33
    if character in "frt()[]-/!":
        return 0.41
    if character in "mwMW@%…" or unicodedata.east_asian_width(character) in "WF":
        return 1.0
    if character in "<>=+×#&~^":
        return 0.84
    return 0.72 if character.isupper() else 0.63


def truncate_to_width(text: str, width: float, size: float = 12, bold: bool = False) -> str:
    text = text[:300]
    while estimate_text_width(text, size, bold) > width and len(text) > 2:
        text = text[:-2] + "…"
    return text


def wrap_to_width(text: str, width: float, size: float = 12, bold: bool = False) -> list[str]:
    lines: list[str] = []
    for word in filter(None, text.replace("\n", " ").split(" ")):
        if lines and estimate_text_width(f"{lines[-1]} {word}", size, bold) <= width:
            lines[-1] += f" {word}"
        else:
            lines.append(truncate_to_width(word, width, size, bold))
    return lines


def make_rectangle(left: float, top: float, right: float, bottom: float) -> list[Point]:
    return [(left, top), (right, top), (right, bottom), (left, bottom)]


def make_marker(kind: str, x: float, y: float, color: str) -> list[Shape]:
    """Return a `circle`, `diamond`, `square`, `triangle` or `cross`, preceded by its outline."""

    def make_polygon(radius: float) -> list[Point]:
        side_count, rotation = _MARKER_POLYGONS.get(kind, (14, 0))
        angles = (2 * math.pi * (side + rotation) / side_count for side in range(side_count))
        return [(x + radius * math.sin(angle), y + radius * math.cos(angle)) for angle in angles]

    radius = 5 if kind == "circle" else 6.5
    if kind == "cross":
        lines = [[(x - 4, y - 4), (x + 4, y + 4)], [(x - 4, y + 4), (x + 4, y - 4)]]
        return [Shape([make_polygon(7.5)], "background"), Shape(lines, color, 2.4)]
    return [Shape([make_polygon(radius + 2)], "background"), Shape([make_polygon(radius)], color)]


@dataclass
class Scene:
    width: float
    height: float = 0
    description: str = ""
    items: list[Shape | Text] = field(default_factory=list)
