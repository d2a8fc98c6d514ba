"""Draw a page with matplotlib."""

import io
import warnings

lazy from matplotlib.collections import LineCollection, PolyCollection
lazy from matplotlib.figure import Figure
lazy from matplotlib.transforms import Affine2D

from lab.rendering.formatting import escape_unprintable
from lab.rendering.timeline.layout import Page
from lab.rendering.timeline.scene import COLORS, Text
lazy from lab.rendering.themed_figure import POINTS_PER_INCH, ThemedFigure


def render_figure(page: Page) -> Figure:
    """Return a figure whose one axes covers the lanes: x is in seconds, and y from 0 to 1."""
    scene = page.scene
    size = scene.width / POINTS_PER_INCH, scene.height / POINTS_PER_INCH
    figure = ThemedFigure(size, 2 * POINTS_PER_INCH, facecolor=COLORS["background"].light)
    figure.set_layout_engine("none")
    figure.description = scene.description
    width, height = page.right - page.left, max(page.plot_bottom - page.plot_top, 1)
    left, bottom = page.left / scene.width, 1 - page.plot_bottom / scene.height
    axes = figure.add_axes(
        (left, bottom, width / scene.width, height / scene.height),
        xlim=(0, page.seconds),
        ylim=(0, 1),
    )
    axes.set_axis_off()
    to_data = Affine2D().translate(-page.left, -page.plot_bottom)
    transform = to_data.scale(page.seconds / width, -1 / height) + axes.transData
    for index, item in enumerate(scene.items):
        color = COLORS[item.color].light
        # Below 1, the lowest default, so that whatever the caller adds is on top.
        style = {"transform": transform, "clip_on": False, "zorder": index / len(scene.items)}
        if isinstance(item, Text):
            axes.text(
                item.x,
                item.y,
                escape_unprintable(item.text).replace("\n", " "),
                color=color,
                size=item.size,
                weight="bold" if item.bold else "normal",
                ha={"start": "left", "middle": "center", "end": "right"}[item.anchor],
                parse_math=False,
            ).set(**style)
        elif item.stroke_width:
            line_style = "--" if item.dashed else "-"
            lines = LineCollection(item.paths, color=color, lw=item.stroke_width, ls=line_style)
            axes.add_collection(lines, autolim=False).set(**style)
        else:
            polygons = PolyCollection(item.paths, facecolors=color, lw=0)
            axes.add_collection(polygons, autolim=False).set(**style)
    return figure


def render_png(page: Page) -> bytes:
    """Render in the light color scheme, at twice the scene's size."""
    image, metadata = io.BytesIO(), {"Description": page.scene.description}
    with warnings.catch_warnings(action="ignore"):  # It warns of glyphs that DejaVu lacks.
        render_figure(page).savefig(image, format="png", dpi="figure", metadata=metadata)
    return image.getvalue()
