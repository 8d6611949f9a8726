"""The look that every figure shares. Figures never touch pyplot's global state."""

import base64
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

REAL = "#8d96a0"
GENERATED = "#0969da"
TRAINING = "#d1600a"
DPI = 110


@contextmanager
def plain_text() -> Iterator[None]:
    """Draw in the house style, and keep a `$` in a user's label from starting a formula."""
    with mpl.rc_context(
        {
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


def data_uri(figure: Figure) -> str:
    """Return the figure as the `src` of an image in a self-contained page."""
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=DPI)
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()
