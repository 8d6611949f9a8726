"""Score a trained method against held-out rows, and write its samples and figures."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor
from torchmetrics import Metric

from riskdiff.arrays.array_writer import write_arrays
from riskdiff.codec import Codec
from riskdiff.data.datamodule import RiskData, Tables
from riskdiff.diffusion.samplers import Sampler
from riskdiff.errors import DivergedError
from riskdiff.evaluation import array_scoring, metrics
from riskdiff.evaluation.catalogue import VAL_SCORE
from riskdiff.evaluation.metrics.columns import column_metrics
from riskdiff.evaluation.metrics.dynamics import series_metrics
from riskdiff.evaluation.metrics.prd import Curve
from riskdiff.evaluation.metrics.predictive import predictive_score
from riskdiff.evaluation.metrics.space import Space
from riskdiff.evaluation.metrics.two_sample import named_scores
from riskdiff.evaluation.reports import figures
from riskdiff.evaluation.reports.series_figures import record_scores, series_figures
from riskdiff.evaluation.reports.style import save
from riskdiff.files import atomic
from riskdiff.methods.method import Method
from riskdiff.models import GenerativeModel
from riskdiff.observation import Batch
from riskdiff.seeds import seeded

log = logging.getLogger(__name__)

MAX_ROWS = 10_000
"""No metric looks at more rows than this, so no more are imputed or encoded."""
MAX_CELLS = 10_000_000


def evaluate(
    method: GenerativeModel | Method,
    data: RiskData,
    sampler: Sampler,
    folder: Path,
    *,
    samples: int,
    seed: int,
    codec: Codec | None = None,
    own: Mapping[str, Metric] | None = None,
) -> dict[str, float]:
    """Write the samples, prd.csv, projection.csv and figures/, and return the metrics.

    Call it from one process. `floor_<metric>` is what real rows score in place of the samples.
    `codec` is the model's, if it was saved with one. The metrics in `own` join the built-in ones.
    """
    decode, codec = (codec or data.splits.codec).decode, data.splits.codec
    with seeded(seed, "evaluation"):
        x = method.sample(sampler, samples)
        if not x.isfinite().all():
            raise DivergedError(
                "The model generates numbers that are not finite. Train it for longer, or with "
                "a lower learning rate."
            )
        generated = decode(x)
        scores, own = data.extra_metrics(generated), own or {}
        if codec.layout.is_array:
            write_arrays([generated], len(x), folder / "samples.npz")
            scores |= _of_arrays(method, data, sampler, x, folder, own)
            own = {name: each for name, each in own.items() if not array_scoring.takes_images(each)}
        else:
            with atomic(folder / "samples.csv") as file:
                generated.to_csv(file, index=False)
        valid = codec.encode(generated).x
        if data.splits.validation.rows:
            scores[VAL_SCORE] = predictive_score(valid, data.splits.validation, codec, method.noise)
        needed = metrics.DetectorAUC.min_rows
        if min(samples, data.splits.train.rows, data.splits.reference.rows) < needed:
            log.warning(
                "The samples were not compared with held-out rows: that needs %d of each.", needed
            )
            return scores
        tables = data.complete_tables(MAX_ROWS)
        real = Tables(*(comparable(table, codec) for table in tables))
        compared = _compare(comparable(generated, codec), real, data, folder, own)
        scores = compared | scores | data.facts
        if data.splits.clean_train is not None:
            floors = data.extra_metrics(tables.clean_train)
            scores |= {f"floor_{name}": value for name, value in floors.items()}
        if len(data.step_times):
            scores |= series_metrics(valid, data.splits.reference, codec.layout)
            measured = with_own_gaps(method, samples)
            scores |= record_scores(valid, measured, data.splits.train, data.splits.reference, data)
            series_figures(valid, data, folder / "figures", measured)
    return scores


def _of_arrays(
    method: Any, data: RiskData, sampler: Sampler, x: Tensor, folder: Path, own: Mapping[str, Any]
) -> dict[str, float]:
    scores, figure = array_scoring.restoration_and_figure(method, data.splits, sampler, x)
    if not data.private:
        save(figure, folder / "figures" / "arrays.png")
    of_images = {name: each for name, each in own.items() if array_scoring.takes_images(each)}
    return scores | array_scoring.image_scores(of_images, x, data.splits)


def with_own_gaps(method: GenerativeModel | Method, n: int) -> Batch | None:
    """Return n samples as they would be measured, if the model draws values and gaps together."""
    nothing = torch.zeros(min(n, MAX_CELLS // method.layout.cells), method.layout.cells)
    return method.sample_measured(Batch(nothing, nothing + torch.inf))


def comparable(table: pd.DataFrame, codec: Codec) -> pd.DataFrame:
    flat = codec.flatten(table)
    return flat.sample(min(len(flat), MAX_ROWS), random_state=0, ignore_index=True)


def _compare(
    generated: pd.DataFrame, real: Tables, data: RiskData, folder: Path, own: Mapping[str, Metric]
) -> dict[str, float]:
    space = Space(real.reference)
    made, clean, reference = space(generated), space(real.clean_train), space(real.reference)
    # The estimates depend on the number of rows, so the samples and the floor get the same.
    rows = min(len(made), len(clean))
    scores, curve = _distances(made[:rows], reference, own)
    floors, floor_curve = _distances(clean[:rows], reference, own)
    if has_columns := not data.splits.codec.layout.is_array:
        scores |= column_metrics(generated[:rows], real.reference, data.utility_target)
        floors |= column_metrics(real.clean_train[:rows], real.reference, data.utility_target)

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
        if has_columns and not len(
            data.step_times
        ):  # A series' cells are drawn by variable instead.
            figures.marginals_figure(generated, real.reference, pictures / "marginals.png")
    return scores | {f"floor_{name}": value for name, value in floors.items()}


def _distances(
    rows: Tensor, reference: Tensor, own: Mapping[str, Metric]
) -> tuple[dict[str, float], Curve]:
    built_in = {
        "wasserstein": metrics.Wasserstein(),
        "sliced_wasserstein": metrics.SlicedWasserstein(),
        "frechet": metrics.Frechet(),
        "mmd": metrics.MMD(),
        "auc": metrics.DetectorAUC(),
    }
    curve = metrics.PRD().between(rows, reference)
    scores = named_scores({**built_in, **own}, rows, reference)
    return scores | {"f8": curve.f_score(8), "f1_8": curve.f_score(1 / 8)}, curve


def _write(table: pd.DataFrame, path: Path) -> None:
    with atomic(path) as file:
        table.to_csv(file, index=False, float_format="%.5g")
