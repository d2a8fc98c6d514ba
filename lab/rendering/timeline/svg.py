"""Render a scene as SVG."""

from html import escape

from lab.rendering.formatting import escape_unprintable
from lab.rendering.timeline.scene import COLORS, Scene, Shape, Text

FONTS = "system-ui,-apple-system,'Segoe UI',Roboto,'DejaVu Sans',sans-serif"
# The light colors are in attributes, so that a viewer without CSS support displays them.
_DARK_RULES = "".join(
    f".lab-f-{name}{{fill:{dark}}}.lab-s-{name}{{stroke:{dark}}}"
    for name, _, dark in COLORS.values()
)
DARK_SCHEME_CSS = f"@media (prefers-color-scheme:dark){{{_DARK_RULES}}}"


def render_svg(scene: Scene) -> str:
    width, height = round(scene.width), round(scene.height)
    description = escape(escape_unprintable(scene.description))
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
            f'viewBox="0 0 {width} {height}" role="img" font-family="{FONTS}">',
            f"<title>{description}</title>",
            f"<style>{DARK_SCHEME_CSS}</style>",
            f'<rect width="{width}" height="{height}" {_render_color("fill", "background")}/>',
            *(
                _render_text(item) if isinstance(item, Text) else _render_shape(item)
                for item in scene.items
            ),
            "</svg>",
        ]
    )


def _render_color(attribute: str, color: str) -> str:
    css_name, light, _ = COLORS[color]
    return f'class="lab-{attribute[0]}-{css_name}" {attribute}="{light}"'


def _render_shape(shape: Shape) -> str:
    path_data = "".join(
        "M" + " ".join(f"{round(x, 1):g},{round(y, 1):g}" for x, y in path) for path in shape.paths
    )
    if not shape.stroke_width:
        return f'<path d="{path_data}" {_render_color("fill", shape.color)}/>'
    dashes = ' stroke-dasharray="4 3"' if shape.dashed else ""
    color = _render_color("stroke", shape.color)
    stroke = f'{color} stroke-width="{shape.stroke_width:g}"{dashes}'
    return f'<path d="{path_data}" fill="none" {stroke}/>'


def _render_text(text: Text) -> str:
    weight = ' font-weight="600"' if text.bold else ""
    anchor = f' text-anchor="{text.anchor}"' if text.anchor != "start" else ""
    return (
        f'<text x="{text.x:.1f}" y="{text.y:.1f}" font-size="{text.size:g}"{weight}{anchor} '
        f"{_render_color('fill', text.color)}>{escape(escape_unprintable(text.text))}</text>"
    )
