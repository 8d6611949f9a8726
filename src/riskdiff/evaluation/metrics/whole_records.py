"""Generated records against real ones as wholes: when they are measured, and what they predict."""

from typing import NamedTuple

import numpy as np
from numpy.ma import MaskedArray
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict

from riskdiff.evaluation.metrics.detector import DetectorAUC
from riskdiff.observation.batch import Batch, Layout

MAX_RECORDS = 5000
LEAST_EVENTS = 5
"""An outcome is scored only if each of its two values is that of so many records."""


class Outcome(NamedTuple):
    """An attribute. The event is any value but its commonest."""

    cell: int
    usual: float


def gap_metrics(measured: Batch, real: Batch, layout: Layout) -> dict[str, float]:
    """Compare samples that have gaps of their own with real records."""
    made, read = (~np.ma.getmaskarray(on_grid(rows, layout)) for rows in (measured, real))
    metrics = {
        "readings_ratio": made.mean() / read.mean(),
        "length_ratio": lengths(made).mean() / lengths(read).mean(),
    }
    if (count := min(len(made), len(read))) >= (detector := DetectorAUC()).min_rows:
        metrics["gaps_auc"] = detector.compare(*(_pattern(seen[:count]) for seen in (made, read)))
    return {name: float(value) for name, value in metrics.items()}


def outcome_auroc(learn: Batch | None, real: Batch, layout: Layout, outcome: Outcome) -> float:
    """The AUROC on `real` of trees that learnt from `learn`, or else from the rest of `real`."""
    trees = HistGradientBoostingClassifier(
        max_iter=100,
        learning_rate=0.05,
        max_depth=4,
        max_features=0.3,
        early_stopping=False,
        random_state=0,
    )
    (x, y), (test_x, test_y) = (_examples(r, layout, outcome) for r in (learn or real, real))
    if min(events.sum() for each in (y, test_y) for events in (each, ~each)) < LEAST_EVENTS:
        return np.nan
    if learn is None:
        return float(
            roc_auc_score(y, cross_val_predict(trees, x, y, cv=3, method="decision_function"))
        )
    return float(roc_auc_score(test_y, trees.fit(x, y).decision_function(test_x)))


def on_grid(rows: Batch, layout: Layout) -> MaskedArray:
    """Return (records, signals, steps), with the gaps masked."""
    rows, end = rows.take(slice(MAX_RECORDS)), layout.cells - layout.attributes
    x, gaps = (cells[:, :end].unflatten(1, layout.shape).numpy() for cells in (rows.x, rows.gaps))
    return MaskedArray(x, gaps, float)


def lengths(seen: np.ndarray) -> np.ndarray:
    return np.asarray((seen.any(axis=1) * np.arange(1, seen.shape[2] + 1)).max(axis=1))


def _pattern(seen: np.ndarray) -> np.ndarray:
    """Each signal's number of readings, and of unbroken runs of them; the visits and the length."""
    runs = (np.diff(seen.astype(np.int8), axis=2, prepend=0) > 0).sum(axis=2)
    whole = [seen.any(axis=1).sum(axis=1), lengths(seen)]
    return np.column_stack([seen.sum(axis=2), runs, *whole]).astype(float)


def _examples(rows: Batch, layout: Layout, outcome: Outcome) -> tuple[np.ndarray, np.ndarray]:
    rows = rows.take(~rows.gaps[:, outcome.cell]).take(slice(MAX_RECORDS))
    grid, first = on_grid(rows, layout), layout.cells - layout.attributes
    latest = (~np.ma.getmaskarray(grid) * np.arange(grid.shape[2])).argmax(axis=2, keepdims=True)
    last = np.take_along_axis(grid, latest, axis=2)[..., 0]
    others = [cell for cell in range(first, layout.cells) if cell != outcome.cell]
    attributes = MaskedArray(rows.x[:, others].numpy(), rows.gaps[:, others].numpy())
    summaries = [grid.count(axis=2), grid.mean(axis=2), grid.min(axis=2), grid.max(axis=2), last]
    events = ~np.isclose(rows.x[:, outcome.cell].numpy(), outcome.usual, atol=1e-5)
    return np.ma.hstack([*summaries, attributes]).filled(-100), events
