"""Whether a model and the stated errors explain noisy rows, with no clean ones to compare with.

No model is exact, and enough rows would show that. So each test allows a tolerance, and then as
much again as chance could give once in a thousand.
"""

import math
from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import stats

from riskdiff.columns.column_codec import ColumnCodec, Values
from riskdiff.columns.cuts import Window
from riskdiff.columns.measures import NumberCoder
from riskdiff.columns.scale import count_decimals, rounded
from riskdiff.columns.schema import Name
from riskdiff.columns.stated_errors import Measurements
from riskdiff.diffusion.samplers import Sampler
from riskdiff.errors import InputError
from riskdiff.evaluation import moments
from riskdiff.evaluation.metrics.detector import DetectorAUC
from riskdiff.evaluation.metrics.space import Space
from riskdiff.inference.error_scales import Factor, calibrate
from riskdiff.inference.listing import Listing, cut_columns
from riskdiff.inference.measurements import RESOLUTION, offsets
from riskdiff.inference.row_likelihood import RowLikelihood
from riskdiff.models import GenerativeModel
from riskdiff.observation import Batch
from riskdiff.observation.kinds import correlated, stated_noise
from riskdiff.tables import error_bars
from riskdiff.tables.table_codec import TableCodec

DISTANCE, COVERAGE, AUC, FACTOR = 0.03, 0.05, 0.7, 1.4
"""The tolerances."""
CHANCE = 3.3
"""Standard errors."""
DRAWS = 19
"""A further draw falls between the least and the greatest of so many in 90% of cases."""
LEAST_ROWS, MOST_ROWS, MOST_CELLS = 20, 3000, 150_000
PREDICTED_SHARE = 0.3
"""The rows whose cells are hidden, as a share of the most that are compared."""
LISTED = 10
COMPLETIONS, MOST_SAMPLES = 3, 20_000
FITTED = 0.25
"""A model has followed the luck of its own training rows, all but this share of its variance."""
RETRIES = 50
"""A listed row is measured again until it passes the cut, at most so often."""


@dataclass(frozen=True)
class Check:
    rows: int
    columns: pd.DataFrame
    """For each: `cells`, `distance`, `hidden`, `coverage`, `factor` and `factor_error`, and for a
    number how the rows differ from the model, in the figures of `moments`."""
    untold: list[Name]
    """The columns with errors whose size the data cannot tell."""
    auc: float
    faults: list[str]
    least_likely: pd.Series
    """Log-likelihoods, by row."""
    made: pd.DataFrame
    real: pd.DataFrame
    """Samples with the errors and gaps of the data, and the data."""

    def summary(self) -> dict[str, Any]:
        columns = self.columns.astype(object).where(self.columns.notna(), None)
        return {
            "consistent": not self.faults,
            "faults": self.faults,
            "errors_untold": [str(name) for name in self.untold],
            "rows": self.rows,
            "detector_auc": self.auc,
            "columns": columns.rename(index=str).to_dict("index"),
            "least_likely": [
                {"row": row, "log_likelihood": value} for row, value in self.least_likely.items()
            ],
        }


def check(
    codec: ColumnCodec,
    model: GenerativeModel,
    sampler: Sampler,
    frame: pd.DataFrame,
    cut: Mapping[Any, Any] | None = None,
) -> Check:
    """`cut` is the table's own, if it is not that of the table that the model was fitted to."""
    sheet = codec.open(frame)
    readings = Measurements.of(sheet.readings)
    codec = _with_cuts(codec, readings, cut)
    rows = codec.encode_values(readings, sheet.rows)
    usable = ~rows.gaps.all(dim=1).numpy() & (readings.objects(rows.rows) == np.arange(rows.rows))
    most = max(200, min(MOST_ROWS, MOST_CELLS // codec.layout.cells))
    some = _representative(np.flatnonzero(usable), readings.weight)[:most]
    if len(some) < LEAST_ROWS:
        raise InputError(f"A check needs {LEAST_ROWS} rows with values, not {len(some)}.")
    replicas = _Replicas(codec, model, sampler, readings.take(some), rows.take(torch.tensor(some)))
    made, real = replicas.beside_the_data(max(len(some), most // 2))
    inside = replicas.hidden_cells(round(PREDICTED_SHARE * most))
    factors: dict[Name, Factor | None] = {}
    if cut_columns(codec):  # A cut's sharp edge would pass for small errors.
        factors = {n: None for n, span in codec.spans.items() if stated_noise(rows)[:, span].any()}
    elif stated_noise(rows).any():
        chosen = torch.tensor(np.flatnonzero(usable))
        factors = calibrate(codec, rows.take(chosen), model.noise, learn_factors=True).factors
    differences = replicas.differences(readings)
    columns = pd.DataFrame.from_dict(
        {
            name: _figures(made[name], real[name], inside.get(name), factors.get(name))
            | dict.fromkeys(moments.TOLERANCES, math.nan)
            | {figure: found.value for figure, found in differences.get(name, {}).items()}
            for name in codec.coders
        },
        "index",
    )
    auc, likelihood = replicas.detector(), RowLikelihood(codec, model, sampler)
    worst = _least_likely(likelihood.encoded(readings, rows), rows, usable)
    own = likelihood.in_own_units(readings.take(worst), rows.take(torch.tensor(worst)))
    return Check(
        sheet.rows,
        columns,
        [name for name, factor in factors.items() if factor is None],
        auc,
        _faults(columns, differences, auc, len(some)),
        pd.Series(own, worst.tolist()),
        codec.tabulate(made),
        codec.tabulate(real),
    )


def _with_cuts(
    codec: ColumnCodec, readings: Measurements, cut: Mapping[Any, Any] | None
) -> ColumnCodec:
    """Return the codec with the cuts, and the errors at their edges, of these rows."""
    if not isinstance(codec, TableCodec):
        if cut:
            raise InputError("--cut does not apply to series.")
        return codec
    schema, codec = codec.schema, copy(codec)
    if cut is not None:
        schema = replace(schema, columns=tuple(replace(c, cut=None) for c in schema.columns))
    seen = pd.DataFrame({name: values for name, (values, _) in readings.items()})
    codec.coders = dict(codec.coders)
    for column in error_bars.with_cuts(seen, schema, cut).modelled:
        if isinstance(coder := codec.coders[column.name], NumberCoder):
            values, risks = (f[~seen[column.name].isna()] for f in readings[column.name])
            window = (
                Window.fit(column.cut, coder.scale, values, risks)
                if column.cut and len(values)
                else None
            )
            codec.coders[column.name] = replace(coder, window=window)
    return codec


class _Replicas:
    """What the model expects of some rows."""

    def __init__(
        self,
        codec: ColumnCodec,
        model: GenerativeModel,
        sampler: Sampler,
        readings: Measurements,
        rows: Batch,
    ) -> None:
        self.codec, self.model, self.sampler, self.readings = codec, model, sampler, readings
        self.rows = rows.with_cells(
            rows.x, rows.risk.where(rows.risk == 0, rows.risk.clamp(RESOLUTION))
        )
        self.measured = {
            name: ~np.isnan(values) & (readings.sides(name) == 0)
            for name, (values, _) in readings.items()
        }
        self.truth = self._completed()
        """One draw for each row. Together they follow the samples, if the model is right."""
        count = max(2 * rows.rows, min(MOST_SAMPLES, MOST_CELLS // codec.layout.cells))
        if cut_columns(codec):
            x = Listing(codec, model, sampler).sample(count)
            if len(x) < LEAST_ROWS:
                raise InputError("Next to none of the model's rows would pass the cut.")
        else:
            x = model.sample(sampler, count)
        self.samples = codec.decode_values(x)

    def differences(self, everything: Measurements) -> dict[Name, dict[str, moments.Difference]]:
        """Compare each number's mean, spread and tails in the samples and in completed rows."""
        draws = [self.truth, *(self._completed() for _ in range(COMPLETIONS - 1))]
        numbers = {n: c for n, c in self.codec.coders.items() if isinstance(c, NumberCoder)}
        seen = {name: everything[name][0] for name in numbers}
        trained = all(_was_learnt_from(seen[name], coder) for name, coder in numbers.items())
        found = {}
        for name, coder in numbers.items():
            luck = 1 + self.rows.rows / (coder.count or math.inf)
            if trained:
                luck = 1 - (1 - FITTED) * self.rows.rows / len(seen[name])
            completed = np.stack([values[name] for values in draws])
            found[name] = moments.differences(self.samples[name], completed, luck)
        return found

    def _completed(self) -> Values:
        drawn = self.codec.decode_values(self.model.sample_given(self.sampler, self.rows))
        return {
            name: np.where(self._exact(name), values, drawn[name])
            for name, (values, _) in self.readings.items()
        }

    def beside_the_data(self, count: int) -> tuple[Values, Values]:
        """Give each sample's cell the error, gap or limit of the real cell of its rank.

        Errors often grow with the value, and limits strike only low ones.
        """
        samples, made, real = {name: v[:count] for name, v in self.samples.items()}, {}, {}
        for name, (values, _) in self.readings.items():
            clean, truth = samples[name].ravel(), self.truth[name].ravel()
            places = _order(clean).argsort() * len(truth) // len(clean)
            twins = _order(truth)[places]
            seen = self._noisy(name, clean, twins)
            if window := getattr(coder := self.codec.coders[name], "window", None):
                assert isinstance(coder, NumberCoder)
                for _ in range(RETRIES):
                    z = coder.scale.encode(seen)
                    lost = (z < window.low) | (z > window.high)
                    seen[lost] = self._noisy(name, clean[lost], twins[lost])
                seen[lost] = np.nan
            seen = np.where(self.measured[name].ravel()[twins], seen, np.nan)
            made[name] = seen.reshape(samples[name].shape)
            real[name] = np.where(self.measured[name], values, np.nan)
        return made, real

    def hidden_cells(self, count: int) -> dict[Name, np.ndarray]:
        """Hide a fifth of the numbers of each row, and tell which of them a 90% interval covers."""
        codec, which = self.codec, torch.arange(min(count, 5 * self.rows.rows)) % self.rows.rows
        # That a row is listed tells of a hidden cell on which the table was cut.
        numbers = {
            n: c for n, c in codec.coders.items() if isinstance(c, NumberCoder) and not c.window
        }
        if not numbers:
            return {}
        rows = self.rows.take(which)
        chance, hidden = torch.full_like(rows.x, torch.inf), torch.ones_like(rows.gaps)
        for name, coder in numbers.items():
            chance[:, codec.spans[name]][:, :: coder.width].uniform_()
        filled = chance.masked_fill_(rows.gaps, torch.inf).isfinite().sum(dim=1, keepdim=True)
        chosen = chance <= chance.sort().values.gather(1, (filled - 1).clamp(min=0) // 5)
        chosen &= chance.isfinite()
        # A cell's error would show through any that is correlated with it.
        chosen |= correlated(rows) & (chosen & correlated(rows)).any(dim=1, keepdim=True)
        for name, span in codec.spans.items():
            width = codec.coders[name].width
            hidden[:, span] = chosen[:, span][:, ::width].repeat_interleave(width, dim=1)
        evidence = rows.hidden(hidden).repeat(DRAWS)
        drawn, inside = codec.decode_columns(self.model.sample_given(self.sampler, evidence)), {}
        for name, coder in numbers.items():
            values = self.readings[name][0]
            cells = np.arange(values.size).reshape(len(values), -1)[which]
            at = chosen[:, codec.spans[name]][:, :: coder.width].numpy()
            cells, clean = cells[at], drawn[name].reshape(DRAWS, *at.shape)[:, at]
            # Without its limits a column would be high, so a draw stands in for each.
            measured = self.measured[name].ravel()[cells]
            seen = np.where(measured, values.ravel()[cells], self.truth[name].ravel()[cells])
            expected = np.where(measured, self._noisy(name, clean, cells), clean)
            ties = np.floor(_uniform(len(seen)) * (1 + (expected == seen).sum(axis=0)))
            inside[name] = ((expected < seen).sum(axis=0) + ties) % DRAWS != 0
        return inside

    def detector(self) -> float:
        """How well a classifier tells samples from the rows, with draws in their damaged cells."""
        count = len(next(iter(self.samples.values())))
        some = {name: v[np.arange(self.rows.rows) % count] for name, v in self.samples.items()}
        made, real = (self.codec.tabulate(values) for values in (some, self.truth))
        # The steps of one series resemble each other, so one of them stands for it.
        steps = len(real) // self.rows.rows
        lines = steps * np.arange(self.rows.rows) + (steps * _uniform(self.rows.rows)).astype(int)
        space = Space(real)
        return float(DetectorAUC().between(space(made.iloc[lines]), space(real.iloc[lines])))

    def _exact(self, name: Name) -> np.ndarray:
        doubted = bool(self.codec.coders[name].column.blunders)
        return self.measured[name] & (self.readings[name][1] == 0) & (not doubted)

    def _noisy(self, name: Name, clean: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """Measure clean values with the errors of these real cells, and to their precision."""
        if not isinstance(coder := self.codec.coders[name], NumberCoder):
            return clean
        values, risks = (field.ravel() for field in self.readings[name])
        measured, skew = self.measured[name].ravel(), self.readings.details[name].skew.ravel()
        offset = offsets(self.model.noise, clean.shape, skew[cells])
        if law := coder.scale.law:
            offset = offset * law.error(clean) / law.error(values[cells])
        seen = clean - offset * risks[cells] / coder.risk_unit
        if (decimals := count_decimals(values[measured & (risks > 0)])) is not None:
            seen = np.where(risks[cells] > 0, rounded(seen, decimals), seen)
        if coder.column.blunders and measured.any():
            others = values[measured][(measured.sum() * _uniform(*clean.shape)).astype(int)]
            seen = np.where(_uniform(*clean.shape) < coder.column.blunders, others, seen)
        return seen


def _was_learnt_from(values: np.ndarray, coder: NumberCoder) -> bool:
    """Training rows are known by their number and their greatest value."""
    known = values[~np.isnan(values)]
    return coder.count in (0, len(known)) and known.max(initial=-np.inf) == coder.scale.high


def _representative(rows: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
    """Return the rows in a random order, thinned so that they need no weights."""
    if weight is not None and len(rows):
        rows = rows[_uniform(len(rows)) * np.quantile(weight[rows], 0.995) < weight[rows]]
    return rows[torch.randperm(len(rows)).numpy()]


def _figures(
    made: np.ndarray, real: np.ndarray, inside: np.ndarray | None, factor: Factor | None
) -> dict[str, float]:
    made, real = made[~np.isnan(made)], real[~np.isnan(real)]
    hidden = 0 if inside is None else len(inside)
    return {
        "cells": len(real),
        "distance": _distance(made, real),
        "hidden": hidden,
        "coverage": inside.mean() if inside is not None and hidden else math.nan,
        "factor": factor.value if factor else math.nan,
        "factor_error": factor.error if factor else math.nan,
    }


def _distance(made: np.ndarray, real: np.ndarray) -> float:
    """The greatest difference between two cumulative distributions."""
    if not (len(made) and len(real)):
        return math.nan
    return float(stats.ks_2samp(made, real, method="asymp").statistic)


def _faults(
    columns: pd.DataFrame,
    differences: dict[Name, dict[str, moments.Difference]],
    auc: float,
    rows: int,
) -> list[str]:
    faults = []
    for name, c in columns.iterrows():
        if abs(c.factor - np.clip(c.factor, 1 / FACTOR, FACTOR)) > 2 * c.factor_error:
            faults.append(
                f"The errors of {name!r} are {c.factor:.2f} ± {c.factor_error:.2f} times what is "
                "stated. Correct them, or fit with --errors learn."
            )
        if c.distance > DISTANCE + 1.95 * (2 / max(min(c.cells, rows), 1)) ** 0.5:
            faults.append(
                f"Samples of {name!r} with the data's errors differ from the data by "
                f"{c.distance:.0%} in cumulative share."
            )
        if abs(c.coverage - 0.9) > COVERAGE + CHANCE * (0.09 / max(c.hidden, 1)) ** 0.5:
            faults.append(f"90% intervals cover {c.coverage:.0%} of the hidden cells of {name!r}.")
        for figure, difference in differences.get(name, {}).items():
            if difference.is_fault(figure, len(differences)):
                faults.append(moments.describe(name, figure, difference))
    if auc > AUC + CHANCE * (6 * rows) ** -0.5:
        faults.append(f"A detector tells samples from the rows, with an AUC of {auc:.2f}.")
    return faults


def _least_likely(log_likelihood: np.ndarray, rows: Batch, usable: np.ndarray) -> np.ndarray:
    """Rank rows against what is usual for so many cells, with errors so wide."""
    cells = (~rows.gaps).sum(dim=1).clamp(min=1).numpy()
    widths = rows.risk.nan_to_num(posinf=0).square().log1p().sum(dim=1).numpy() / 2
    score = log_likelihood + widths
    score -= cells * np.median((score / cells)[usable])
    return np.flatnonzero(usable)[score[usable].argsort()[:LISTED]]


def _order(values: np.ndarray) -> np.ndarray:
    return np.lexsort([_uniform(len(values)), values])


def _uniform(*shape: int) -> np.ndarray:
    return torch.rand(shape, dtype=torch.float64).numpy()
