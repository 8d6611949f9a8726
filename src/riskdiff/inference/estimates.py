"""A quantity of the population, with an interval that holds all that is uncertain."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import copy
from functools import partial
from itertools import chain, islice
from numbers import Real
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from riskdiff.columns.column_codec import ColumnCodec, Values
from riskdiff.columns.measures import NumberCoder
from riskdiff.diffusion.samplers import Sampler
from riskdiff.errors import InputError
from riskdiff.models import GenerativeModel
from riskdiff.progress import Progress

COLUMNS = ["estimate", "standard_error", "low", "high"]
NORMAL = NormalDist()
FIRST = 12
"""So many populations are kept at hand."""


class Estimation:
    """One pass over the populations that a model's ensemble has drawn."""

    def __init__(
        self, codec: ColumnCodec, model: GenerativeModel, sampler: Sampler, level: float
    ) -> None:
        if (members := model.uncertainty) is None:
            state = "is of an earlier kind. Fit it again" if model.members else "is missing. Fit it"
            raise InputError(
                f"An interval needs the model's ensemble, which {state} with --ensemble 20 "
                "(ensemble=20 in Python)."
            )
        if not _is_share(level):
            raise InputError(f"`level` must be between 0 and 1, such as 0.95, not {level!r}.")
        self.members, self.level, self.codec = members, level, copy(codec)
        self.codec.coders = {
            name: coder.unclipped(int(members.rows)) if isinstance(coder, NumberCoder) else coder
            for name, coder in codec.coders.items()
        }
        self._rest = chain.from_iterable(members.samples(partial(model.sample, sampler)))
        self._first = list(islice(self._rest, FIRST))

    def first(self) -> Iterator[Values]:
        return map(self._decode, self._first)

    def run(
        self, statistic: Callable[[Values], Any], watch: Callable[[Values], None] | None = None
    ) -> pd.DataFrame:
        """Return a row for each quantity, and leave its `draws`. `watch` sees each population."""
        found = []
        with Progress("Estimating", len(self.members), "population") as progress:
            for values in map(self._decode, chain(self._first, self._rest)):
                found.append(statistic(values))
                if watch:
                    watch(values)
                progress.advance()
        self.draws = _table(found)
        result = _intervals(self.draws, self.level)
        if extremes := [*zip(*map(self.members.extremes, self._first), strict=True)]:
            near, far = (_table(statistic(self._decode(x)) for x in each) for each in extremes)
            _widen(result, self.draws[:FIRST], near, far, self.level)
        return result

    def _decode(self, x: Tensor) -> Values:
        return self.codec.decode_values(x.cpu())


def as_sample(codec: ColumnCodec, values: Values) -> pd.DataFrame:
    """Return rows as `sample` does, with a series' attributes on each of its lines."""
    rows, statics = codec.separate(codec.write(values))
    if statics is None:
        return rows
    key = statics.columns[0]
    return rows.merge(statics[[key, *statics.columns.difference(rows.columns, sort=False)]], on=key)


def _is_share(level: Any) -> bool:
    return isinstance(level, Real) and 0 < float(level) < 1


def _table(results: Iterable[Any]) -> pd.DataFrame:
    """Return a row for each result, and a column for each quantity."""
    found = pd.DataFrame([*map(_quantities, results)])
    if all(isinstance(name, tuple) for name in found.columns):
        found.columns = pd.MultiIndex.from_tuples(found.columns)
    return found


def _intervals(draws: pd.DataFrame, level: float) -> pd.DataFrame:
    """The median of each column, half the width of its central 68%, and its central interval."""
    if (share := 1 - np.isfinite(draws).mean()).max() > (1 - level) / 2:
        warnings.warn(
            f"{share.idxmax()!r} has no finite value in {share.max():.0%} of the populations. "
            "Its interval is that of the rest.",
            stacklevel=1,
        )
    levels = [0.5, NORMAL.cdf(-1), NORMAL.cdf(1), (1 - level) / 2, (1 + level) / 2]
    with warnings.catch_warnings(action="ignore"):
        values = draws.where(np.isfinite(draws)).to_numpy(float)
        # With Weibull's positions, one more draw falls inside with just the stated chance.
        middle, below, above, low, high = np.nanquantile(values, levels, 0, method="weibull")
    return pd.DataFrame(np.c_[middle, (above - below) / 2, low, high], draws.columns, COLUMNS)


def _widen(
    result: pd.DataFrame, usual: pd.DataFrame, near: pd.DataFrame, far: pd.DataFrame, level: float
) -> None:
    """A quantile under every limit could lie anywhere under them, whatever a mixture makes of it.

    Such a quantity stops varying once the values beyond the limits are put at the limits.
    """
    for name in result.index.intersection(near.columns.intersection(far.columns)):
        ends = pd.concat([near[name], far[name]])
        if near[name].nunique() <= FIRST / 3 and (near[name] != usual[name]).mean() > 0.5:
            low, high = np.quantile([*ends.dropna(), *result.loc[name, ["low", "high"]]], [0, 1])
            result.loc[name, COLUMNS[1:]] = (
                (high - low) / (2 * NORMAL.inv_cdf((1 + level) / 2)),
                low,
                high,
            )


def _quantities(result: Any) -> dict[Any, float]:
    named = result if isinstance(result, Mapping | pd.Series) else {"statistic": result}
    try:
        found = {name: np.nan if v is None or v is pd.NA else float(v) for name, v in named.items()}
    except (TypeError, ValueError):
        found = {}
    if len(found) != len(named) or not found:
        raise InputError(
            "The statistic must return a number, or a dict or a Series of numbers with distinct "
            f"names. It returned {type(result).__name__}: {str(result)[:80]!r}"
        )
    return found
