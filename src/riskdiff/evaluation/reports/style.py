"""The look that every figure shares. Figures never touch pyplot's global state."""

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib as mpl
import numpy as np
from matplotlib import font_manager
from matplotlib.collections import Collection
from matplotlib.figure import Figure

REAL = "#8d96a0"
GENERATED = "#0969da"
TRAINING = "#d1600a"
DPI = 110
CJK_FONTS = {
    *("Noto Sans CJK JP", "Noto Sans CJK SC", "WenQuanYi Micro Hei", "Droid Sans Fallback"),
    *("Hiragino Sans", "PingFang SC", "Arial Unicode MS"),
    *("Microsoft YaHei", "Yu Gothic", "Malgun Gothic"),
}
"""Linux's, macOS's and Windows' fonts for Chinese, Japanese and Korean. matplotlib brings none."""
MISSING_GLYPH = "Glyph .* missing from"


@contextmanager
def plain_text() -> Iterator[None]:
    """Draw in the house style, and keep a `$` in a user's label from starting a formula."""
    installed = {font.name for font in font_manager.fontManager.ttflist}
    with mpl.rc_context(
        {
            "font.family": ["DejaVu Sans", *sorted(installed & CJK_FONTS), "sans-serif"],
            "text.parse_math": False,
            "text.usetex": False,
            "font.size": 9,
            "axes.titlesize": 9.5,
            "axes.spines.top": False,
            "axes.spines.right": False,
            "legend.frameon": False,
        }
    ):
        yield


def canvas(
    rows: int = 1, columns: int = 1, size: tuple[float, float] = (2.8, 2.4)
) -> tuple[Figure, np.ndarray]:
    """Return a figure and its (rows, columns) axes, each of `size` inches."""
    figure = Figure(figsize=(columns * size[0], rows * size[1]), dpi=DPI, layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False)


def save(figure: Figure, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=DPI)


def data_uri(figure: Figure, zoom: float = 1) -> str:
    """Return the figure as the `src` of an image in a self-contained page.

    If no font here has some character, it is an SVG whose text the reader's browser draws.
    """
    image, kind = io.BytesIO(), "png"
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", MISSING_GLYPH)
            figure.savefig(image, format="png", dpi=zoom * DPI)
    except UserWarning:
        image, kind = io.BytesIO(), "svg+xml"
        for points in figure.findobj(Collection):
            points.set_rasterized(True)
        with warnings.catch_warnings(action="ignore"), mpl.rc_context({"svg.fonttype": "none"}):
            figure.savefig(image, format="svg", dpi=DPI)
    return f"data:image/{kind};base64,{base64.b64encode(image.getvalue()).decode()}"
