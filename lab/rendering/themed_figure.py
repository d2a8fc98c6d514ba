"""A matplotlib figure that a notebook displays as it does a timeline. Import this lazily."""

import io
import warnings
from typing import Any
from xml.etree import ElementTree

import matplotlib
from IPython.display import display
from matplotlib.figure import Figure

from lab.rendering import frontend
from lab.rendering.formatting import escape_unprintable
from lab.rendering.timeline.scene import COLORS, METADATA_KEY
from lab.rendering.timeline.svg import DARK_SCHEME_CSS, FONTS

# At this resolution, matplotlib's points are CSS pixels.
POINTS_PER_INCH = 72
# Black is matplotlib's default for what a learner adds.
_CSS_NAMES = {
    "#000000": COLORS["foreground"].css_name,
    **{color.light: color.css_name for color in COLORS.values()},
}


class ThemedFigure(Figure):
    """Displays itself without pyplot, as SVG that follows the reader's light or dark scheme."""

    description = ""
    """The figure in words, as alt text."""

    def render_svg(self) -> str:
        text = io.StringIO()
        with (
            matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": METADATA_KEY}),
            warnings.catch_warnings(action="ignore"),  # It warns of glyphs that DejaVu lacks.
        ):
            self.savefig(text, format="svg")
        return _apply_theme(text.getvalue(), self.description)

    def render_narrow_svg(self) -> str:
        """Return the layout for a phone."""
        return self.render_svg()

    def _ipython_display_(self) -> None:
        svg = self.render_svg()
        data = {"image/svg+xml": svg, "text/plain": self.description}
        if frontend.is_interactive():
            data["text/html"] = frontend.render_image_html(svg, self.description)
        metadata = {"alt": self.description, "narrow": self.render_narrow_svg()}
        display(data, metadata={METADATA_KEY: metadata}, raw=True)


def _apply_theme(svg: str, description: str) -> str:
    """Give matplotlib's `svg` the timeline's color classes, and make it safe to inline."""
    root = ElementTree.XML(svg)
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    for parent in list(root.iter()):
        # The style sheet has a `*` rule, which would apply to a whole page.
        parent[:] = [child for child in parent if child.tag not in ("metadata", "style")]
    for element in root.iter():
        if element.tag == "g":
            element.attrib.pop("id", None)  # Every figure has the same ones.
        if reference := element.attrib.pop("{http://www.w3.org/1999/xlink}href", None):
            element.set("href", reference)
        _replace_colors(element)
    foreground = COLORS["foreground"]
    root.attrib.update(
        {name: root.attrib[name].removesuffix("pt") for name in ("width", "height")}
        | {"xmlns": "http://www.w3.org/2000/svg", "role": "img", "font-family": FONTS}
        | {"class": f"lab-f-{foreground.css_name}", "fill": foreground.light}
    )
    title, style = ElementTree.Element("title"), ElementTree.Element("style")
    title.text, style.text = escape_unprintable(description), DARK_SCHEME_CSS
    root[:0] = [title, style]
    return ElementTree.tostring(root, encoding="unicode")


def _replace_colors(element: Any) -> None:
    """Move each known color from `element`'s style, which no class could override, to a class."""
    declarations, classes = [], []
    # A hatch pattern has its color in an attribute.
    attributes = [f"fill: {element.get('fill')}"] if element.get("fill") in _CSS_NAMES else []
    for declaration in filter(None, [*attributes, *element.attrib.pop("style", "").split("; ")]):
        name, _, value = declaration.partition(": ")
        if name in ("fill", "stroke") and value in _CSS_NAMES:
            element.set(name, value)
            classes.append(f"lab-{name[0]}-{_CSS_NAMES[value]}")
        elif name != "font-family":
            declarations.append(declaration)
    if declarations:
        element.set("style", "; ".join(declarations))
    if classes:
        element.set("class", " ".join(classes))
