"""Arrays side by side: a line of the figure for each kind, and a panel for each array."""

import numpy as np
from matplotlib.figure import Figure

from riskdiff.evaluation.reports.style import GENERATED, REAL, TRAINING, canvas, plain_text

COLOURS = {"measured": TRAINING, "clean": REAL}
MOST_IMAGES, MOST_CURVES = 12, 4


@plain_text()
def array_figure(lines: dict[str, np.ndarray], like: np.ndarray) -> Figure:
    """All share the range of the arrays `like`. A gap is orange in an image."""
    low, high = np.nanquantile(like, [0.002, 0.998])
    are_curves = like.ndim == 2
    columns = min(MOST_CURVES if are_curves else MOST_IMAGES, max(map(len, lines.values())))
    figure, grid = canvas(len(lines), columns, (2.6, 1.15) if are_curves else (0.88, 0.88))
    figure.get_layout_engine().set(w_pad=0.01, h_pad=0.01)  # type: ignore[union-attr, call-arg]
    for panels, (name, arrays) in zip(grid, lines.items(), strict=True):
        for axes, array in zip(panels, arrays, strict=False):
            if are_curves:
                axes.plot(array, color=COLOURS.get(name, GENERATED), linewidth=0.9)
                axes.set_ylim(low - 0.4 * (high - low), high + 0.4 * (high - low))
            else:
                axes.imshow(_picture((array - low) / (high - low or 1)), interpolation="nearest")
        for axes in panels:
            axes.set(xticks=[], yticks=[], frame_on=are_curves)
        panels[0].set_ylabel(name, fontsize=8)
    return figure


def _picture(shares: np.ndarray) -> np.ndarray:
    """Three channels are colours, and any other number is averaged."""
    planes = shares.reshape(-1, *shares.shape[-2:])
    colours = planes if len(planes) == 3 else planes.mean(axis=0, keepdims=True).repeat(3, axis=0)
    picture = colours.transpose(1, 2, 0).clip(0, 1)
    return np.where(np.isnan(picture).any(axis=2, keepdims=True), (0.95, 0.75, 0.55), picture)
