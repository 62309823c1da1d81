"""Figures as SVG whose words stay text, so that the reader's own fonts show any script."""

import io
from typing import Any

from matplotlib.backends.backend_svg import RendererSVG
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from rich.cells import cell_len

LETTER_WIDTH = 0.6  # of the font's size, generously

_ANCHORS = {"left": ("start", 0.0), "center": ("middle", 0.5), "right": ("end", 1.0)}
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))


def as_svg(figure: Figure) -> str:
    """The `<svg>` element. Matplotlib's own switch for this is global, and so is left alone."""
    text = io.StringIO()
    figure.set_dpi(72)  # SVG measures in points
    width, height = 72 * figure.get_size_inches()
    renderer = _TextRenderer(width, height, text, metadata=_NO_METADATA)
    figure.draw(renderer)
    renderer.finalize()
    document = text.getvalue()
    return document[document.index("<svg") :]


class _TextRenderer(RendererSVG):
    def get_text_width_height_descent(
        self, s: str, prop: Any, ismath: Any
    ) -> tuple[float, float, float]:
        size = prop.get_size_in_points()
        return LETTER_WIDTH * size * cell_len(s), 0.96 * size, 0.21 * size

    def draw_text(
        self,
        gc: Any,
        x: float,
        y: float,
        s: str,
        prop: Any,
        angle: float,
        ismath: Any = False,
        mtext: Any = None,
    ) -> None:
        # The true width is the browser's to know, so the text hangs from its aligned end.
        anchor, share = _ANCHORS[mtext.get_horizontalalignment() if mtext else "left"]
        if angle:
            anchor, share = _ANCHORS["center"]
        width = self.get_text_width_height_descent(s, prop, ismath)[0]
        attributes = {
            "transform": f"translate({x:.1f} {y:.1f}) rotate({-angle:g})",
            "x": f"{share * width:.1f}",
            "text-anchor": anchor,
            "font-family": "system-ui, sans-serif",
            "font-size": f"{prop.get_size_in_points():g}",
            "font-weight": str(prop.get_weight()),
            "fill": to_hex(gc.get_rgb()),
        }
        self.writer.element("text", s, attrib=attributes)
