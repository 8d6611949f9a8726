"""Score a trained method against held-out rows, and write its samples and figures."""

import logging
from pathlib import Path

import pandas as pd
import torch
from torch import Tensor

from riskdiff import metrics
from riskdiff.batch import Batch
from riskdiff.codec import Codec
from riskdiff.data.base import RiskData
from riskdiff.data.benchmark import BenchmarkData, Tables
from riskdiff.errors import DivergedError
from riskdiff.files import atomic
from riskdiff.methods.base import Method
from riskdiff.metrics.prd import Curve
from riskdiff.metrics.series import series_metrics
from riskdiff.metrics.space import Space
from riskdiff.reports import figures
from riskdiff.reports.series import series_figures
from riskdiff.samplers import Sampler
from riskdiff.seeds import seeded

log = logging.getLogger(__name__)

MAX_ROWS = 10_000
"""No metric looks at more rows than this, so no more are imputed or encoded."""


def evaluate(
    method: Method, data: RiskData, sampler: Sampler, folder: Path, *, samples: int, seed: int
) -> dict[str, float]:
    """Write samples.csv, prd.csv, projection.csv and figures/, and return the metrics.

    Call it from one process. `floor_<metric>` is what real rows score in place of the samples.
    """
    codec = data.splits.codec
    with seeded(seed, "evaluation"):
        x = method.sample(sampler, samples)
        if not x.isfinite().all():
            raise DivergedError(
                "The model generates numbers that are not finite. Train it for longer, or with "
                "a lower learning rate."
            )
        generated = codec.decode(x)
        with atomic(folder / "samples.csv") as file:
            generated.to_csv(file, index=False)

        scores = data.extra_metrics(generated)
        needed = metrics.DetectorAUC.min_rows
        if min(samples, data.splits.train.rows, data.splits.reference.rows) < needed:
            log.warning(
                "The samples were not compared with held-out rows: that needs %d of each.", needed
            )
            return scores
        scores = _compare(generated, _real_tables(data), data, folder) | scores
        if _is_series(codec):
            valid = codec.encode(generated).x
            scores |= series_metrics(valid, data.splits.reference, codec.layout)
            series_figures(valid, data, folder / "figures")
    return scores | data.facts


def _real_tables(data: RiskData) -> Tables:
    """Return complete real rows. Where no clean version exists, imputed ones stand in."""
    splits = data.splits

    def completed(rows: Batch) -> pd.DataFrame:
        some = rows.take(
            torch.randperm(rows.rows)[:MAX_ROWS] if rows.rows > MAX_ROWS else slice(None)
        )
        return splits.codec.decode(data.impute(some).x)

    if isinstance(data, BenchmarkData):
        # Decoding would pull these rows into the range of the damaged ones.
        tables = Tables(*(table.head(MAX_ROWS) for table in data.tables))
        shown = tables.train[tables.reference.columns].head(figures.POINTS)
        guessed = completed(splits.train.take(slice(figures.POINTS)))
        return tables._replace(train=shown.astype(object).where(shown.notna(), guessed))
    train = completed(splits.train)
    clean = train if splits.clean_train is None else completed(splits.clean_train)
    return Tables(train, clean, completed(splits.validation), completed(splits.reference))


def _compare(
    generated: pd.DataFrame, real: Tables, data: RiskData, folder: Path
) -> dict[str, float]:
    codec = data.splits.codec

    def wide(table: pd.DataFrame) -> pd.DataFrame:
        """One row for each example, as a table has already."""
        return pd.DataFrame(codec.encode(table).x.numpy()) if _is_series(codec) else table

    space = Space(wide(real.reference))
    made, clean, reference = (
        space(wide(table).head(MAX_ROWS)) for table in (generated, real.clean_train, real.reference)
    )
    # The estimates depend on the number of rows, so the samples and the floor get the same.
    rows = min(len(made), len(clean))
    scores, curve = _distances(made[:rows], reference)
    floors, floor_curve = _distances(clean[:rows], reference)
    floors |= data.extra_metrics(real.clean_train)

    nearness = metrics.NearTrain(clean)
    scores["near_train"] = nearness.between(made, reference)
    if data.splits.validation.rows >= nearness.min_rows:
        floors["near_train"] = nearness.between(space(wide(real.validation)), reference)

    curves = pd.DataFrame(
        torch.stack([*curve, *floor_curve], dim=1).numpy(),
        columns=["precision", "recall", "floor_precision", "floor_recall"],
    )
    _write(curves, folder / "prd.csv")
    figures.prd_figure(curves, folder / "figures" / "prd.png")

    if not data.private:
        sets = {"training": real.train, "reference": real.reference, "generated": generated}
        points = figures.project({name: wide(table) for name, table in sets.items()}, space)
        _write(points, folder / "projection.csv")
        figures.samples_figure(points, folder / "figures" / "samples.png")
        if not _is_series(codec):
            figures.marginals_figure(
                generated, real.reference, folder / "figures" / "marginals.png"
            )
    return scores | {f"floor_{name}": value for name, value in floors.items()}


def _distances(rows: Tensor, reference: Tensor) -> tuple[dict[str, float], Curve]:
    curve = metrics.PRD().between(rows, reference)
    return {
        "wasserstein": metrics.Wasserstein().between(rows, reference),
        "sliced_wasserstein": metrics.SlicedWasserstein().between(rows, reference),
        "frechet": metrics.Frechet().between(rows, reference),
        "mmd": metrics.MMD().between(rows, reference),
        "auc": metrics.DetectorAUC().between(rows, reference),
        "f8": curve.f_score(8),
        "f1_8": curve.f_score(1 / 8),
    }, curve


def _is_series(codec: Codec) -> bool:
    return len(codec.layout.shape) > 1


def _write(table: pd.DataFrame, path: Path) -> None:
    with atomic(path) as file:
        table.to_csv(file, index=False, float_format="%.5g")
