"""Score a trained method against held-out rows, and write its samples and figures."""

import logging
from pathlib import Path

import pandas as pd
import torch
from torch import Tensor

from riskdiff.codec import Codec
from riskdiff.columns.measures import DateCoder
from riskdiff.data.base import RiskData
from riskdiff.data.benchmark import BenchmarkData, Tables
from riskdiff.data.series import SeriesData
from riskdiff.diffusion.samplers import Sampler
from riskdiff.errors import DivergedError
from riskdiff.evaluation import metrics
from riskdiff.evaluation.metrics.prd import Curve
from riskdiff.evaluation.metrics.series import series_metrics
from riskdiff.evaluation.metrics.space import Space
from riskdiff.evaluation.reports import figures
from riskdiff.evaluation.reports.series import series_figures
from riskdiff.files import atomic
from riskdiff.methods.base import Method
from riskdiff.observation.batch import Batch
from riskdiff.seeds import seeded
from riskdiff.tables.codec import TableCodec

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
        real = Tables(*(_comparable(table, codec) for table in _real_tables(data)))
        scores = _compare(_comparable(generated, codec), real, data, folder) | scores
        if isinstance(data, BenchmarkData):
            floors = data.extra_metrics(data.tables.clean_train)
            scores |= {f"floor_{name}": value for name, value in floors.items()}
        if isinstance(data, SeriesData):
            valid = codec.encode(generated).x
            scores |= series_metrics(valid, data.splits.reference, codec.layout) | data.facts
            series_figures(valid, data, folder / "figures")
    return scores


def _real_tables(data: RiskData) -> Tables:
    """Return complete real rows. Where no clean version exists, imputed ones stand in."""
    splits = data.splits

    def completed(rows: Batch) -> pd.DataFrame:
        some = rows.take(slice(None, None, rows.rows // MAX_ROWS + 1))
        return splits.codec.decode(data.impute(some).x)

    if isinstance(data, BenchmarkData):
        # Encoding and decoding these rows would pull them into the range of the damaged ones.
        guesses = completed(splits.train.take(slice(figures.POINTS)))
        shown = data.tables.train.head(figures.POINTS)[guesses.columns].fillna(guesses)
        return data.tables._replace(train=shown)
    train = completed(splits.train)
    clean = train if splits.clean_train is None else completed(splits.clean_train)
    return Tables(train, clean, completed(splits.validation), completed(splits.reference))


def _comparable(table: pd.DataFrame, codec: Codec) -> pd.DataFrame:
    """Return a shuffled row for each example: a table's modelled columns, or a series' cells."""
    if not isinstance(codec, TableCodec):
        table = pd.DataFrame(codec.encode(table).x.numpy())
    table = table.sample(min(len(table), MAX_ROWS), random_state=0, ignore_index=True)
    if isinstance(codec, TableCodec):
        table = table[list(codec.coders)]
        for name, coder in codec.coders.items():
            if isinstance(coder, DateCoder):
                table[name] = coder.times(coder.read(table[name]))
    return table


def _compare(
    generated: pd.DataFrame, real: Tables, data: RiskData, folder: Path
) -> dict[str, float]:
    space = Space(real.reference)
    made, clean, reference = space(generated), space(real.clean_train), space(real.reference)
    # The estimates depend on the number of rows, so the samples and the floor get the same.
    rows = min(len(made), len(clean))
    scores, curve = _distances(made[:rows], reference)
    floors, floor_curve = _distances(clean[:rows], reference)

    nearness = metrics.NearTrain(clean)
    scores["near_train"] = nearness.between(made, reference)
    if len(real.validation) >= nearness.min_rows:
        floors["near_train"] = nearness.between(space(real.validation), reference)

    curves = pd.DataFrame(
        torch.stack([*curve, *floor_curve], dim=1).numpy(),
        columns=["precision", "recall", "floor_precision", "floor_recall"],
    )
    pictures = folder / "figures"
    _write(curves, folder / "prd.csv")
    figures.prd_figure(curves, pictures / "prd.png")
    if not data.private:
        sets = {"training": real.train, "reference": real.reference, "generated": generated}
        points = figures.project(sets, space)
        _write(points, folder / "projection.csv")
        figures.samples_figure(points, pictures / "samples.png")
        if not isinstance(data, SeriesData):
            figures.marginals_figure(generated, real.reference, pictures / "marginals.png")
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


def _write(table: pd.DataFrame, path: Path) -> None:
    with atomic(path) as file:
        table.to_csv(file, index=False, float_format="%.5g")
