"""The page that `fit` leaves with a table's model. It shows no single row."""

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from torch import Tensor

from riskdiff.columns.categories import CategoryCoder
from riskdiff.columns.measures import DateCoder, NumberCoder
from riskdiff.data.table import TableData
from riskdiff.evaluation.reports.copying import COPY_RATIO, Nearness, nearness
from riskdiff.evaluation.reports.page import render
from riskdiff.evaluation.reports.style import (
    GENERATED,
    REAL,
    TRAINING,
    canvas,
    data_uri,
    plain_text,
)
from riskdiff.tables.codec import Coder

MAX_ROWS = 20_000
MAX_PANELS = 24
MAX_BARS = 8
BINS = 30
ENOUGH_EXACT = 50


@plain_text()
def table_report(generated: Tensor, data: TableData) -> tuple[str, list[str]]:
    """Return the page, and what the user must be warned of."""
    codec, splits = data.codec, data.splits
    made = codec.decode_values(generated)
    valid = codec.encode_values({n: (v, np.zeros(len(v))) for n, v in made.items()}, len(generated))
    near = nearness(valid.x, splits.train, splits.validation)
    cautions = _cautions(near)

    real = codec.read(data.frame.sample(min(len(data.frame), MAX_ROWS), random_state=0))
    shown = [codec.coders[name] for name in list(codec.coders)[:MAX_PANELS]]
    page = render(
        "fit.html",
        cautions=cautions,
        summary=data.summary(),
        notes=data.notes,
        rows=splits.train.rows,
        samples=len(generated),
        hidden=len(codec.coders) - len(shown),
        marginals=_marginals(shown, made, real),
        correlations=_correlations(shown, made, real),
        shares=near and near.shares,
        nearness=near and _nearness(near),
    )
    return page, cautions


def _cautions(near: Nearness | None) -> list[str]:
    if near is None:
        return ["Too few rows were held out to check for copying. Samples may repeat real rows."]
    if not near.copies:
        return []
    samples, held_out = near.shares
    return [
        f"The model copies training rows: {samples:.0%} of its samples lie on one, against "
        f"{held_out:.0%} of held-out rows. Use more rows, or a lower trainer.max_steps."
    ]


def _marginals(coders: list[Coder], made: dict, real: dict) -> str:
    columns = min(len(coders), 4)
    figure, axes = canvas(math.ceil(len(coders) / columns), columns, size=(2.6, 1.8))
    for panel, coder in zip(axes.flat, coders, strict=False):
        name = coder.column.name
        if isinstance(coder, CategoryCoder):
            _draw_levels(panel, coder, made[name])
        else:
            _draw_histograms(panel, coder, made[name], *real[name])
        panel.set(title=_short(name, 32), yticks=[])
        panel.spines["left"].set_visible(False)
    for panel in axes.flat[len(coders) :]:
        panel.set_axis_off()
    entries = {p.get_label(): p for panel in axes.flat for p in (*panel.containers, *panel.patches)}
    labels = [label for label in ("data", "exact cells", "samples") if label in entries]
    figure.legend([entries[label] for label in labels], labels, loc="outside upper left", ncols=3)
    return data_uri(figure)


def _draw_levels(panel: Axes, coder: CategoryCoder, made: np.ndarray) -> None:
    real = np.array(coder.counts) / sum(coder.counts)
    top, places = np.argsort(-real, kind="stable")[:MAX_BARS], np.arange(min(len(real), MAX_BARS))
    panel.bar(places - 0.2, real[top], 0.4, color=REAL, label="data")
    panel.bar(
        places + 0.2, [np.mean(made == i) for i in top], 0.4, color=GENERATED, label="samples"
    )
    names = [_short(coder.levels[i], 14) for i in top]
    rotation, align = (25, "right") if sum(map(len, names)) > 24 else (0, "center")
    panel.set_xticks(places, names, size=7.5, rotation=rotation, ha=align)


def _draw_histograms(
    panel: Axes, coder: NumberCoder, made: np.ndarray, values: np.ndarray, risks: np.ndarray
) -> None:
    scale, known = coder.scale, ~np.isnan(values)
    values, exact = values[known], values[known & (risks == 0)]
    both = np.concatenate([made, values])
    low, high = np.quantile(both, [0.005, 0.995], method="nearest")
    if scale.pivot is None or max(-low, high) < 10 * scale.pivot:
        # Bins of whole steps, or some would hold one more possible value than the others.
        width = (high - low) / BINS or 1.0
        width = math.ceil(width / scale.step) * scale.step if scale.step else width
        edges = low - scale.step / 2 + width * np.arange(int((high - low) / width) + 2)
        panel.locator_params(axis="x", nbins=4, integer=scale.decimals == 0)
    else:
        start, stop = np.arcsinh(np.array([low, high]) / scale.pivot)
        edges = scale.pivot * np.sinh(np.linspace(start, stop, BINS + 1))
        panel.set_xscale("asinh", linear_width=scale.pivot)
        ticks = [float(f"{edge:.1g}") for edge in edges[2::8]]
        panel.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        panel.minorticks_off()

    def shares(column: np.ndarray) -> np.ndarray:
        return np.histogram(column, edges)[0] / max(len(column), 1)

    panel.stairs(shares(values), edges, fill=True, color=REAL, alpha=0.5, label="data")
    if ENOUGH_EXACT <= len(exact) < 0.95 * len(values):
        panel.stairs(shares(exact), edges, color=TRAINING, label="exact cells")
    panel.stairs(shares(made), edges, color=GENERATED, linewidth=1.4, label="samples")
    if isinstance(coder, DateCoder):
        dates = np.datetime_as_string(coder.times(np.array([low, high])), "D")
        panel.set_xticks([low, high], dates.tolist())


def _correlations(coders: list[Coder], made: dict, real: dict) -> str | None:
    """Draw rank correlations between the columns that have an order."""
    names = [c.column.name for c in coders if isinstance(c, NumberCoder) or len(c.levels) == 2]
    if len(names) < 2:
        return None
    tables = {"Data": {n: real[n][0] for n in names}, "Samples": {n: made[n] for n in names}}
    side = 2.6 + 0.1 * len(names)
    figure, (panels,) = canvas(1, 2, size=(side + 0.5, side))
    places, labels = range(len(names)), [_short(name, 16) for name in names]
    for panel, (title, table) in zip(panels, tables.items(), strict=True):
        image = panel.imshow(pd.DataFrame(table).corr("spearman"), vmin=-1, vmax=1, cmap="RdBu_r")
        panel.set_xticks(places, labels, rotation=90, size=7.5)
        panel.set_yticks(places, labels if panel is panels[0] else [], size=7.5)
        panel.set_title(title)
    figure.colorbar(image, ax=panels, shrink=0.7)
    return data_uri(figure)


def _nearness(near: Nearness) -> str:
    figure, ((panel,),) = canvas(size=(4.6, 2.5))
    panel.ecdf(near.held_out.numpy(), color=REAL, label="held-out rows")
    panel.ecdf(near.samples.numpy(), color=GENERATED, label="samples")
    panel.axvspan(0, COPY_RATIO, color=TRAINING, alpha=0.12, linewidth=0, label="copies")
    panel.set(xlim=(0, 1), xlabel="distance to the nearest training row ÷ to the next")
    panel.set(ylabel="share of rows")
    panel.legend(loc="upper left")
    return data_uri(figure)


def _short(name: object, length: int) -> str:
    text = str(name)
    return text if len(text) <= length else f"{text[: length - 1]}…"
