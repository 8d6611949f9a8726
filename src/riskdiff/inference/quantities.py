"""What `summary` says of one population."""

from collections.abc import Iterator, Mapping
from itertools import combinations
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from riskdiff.columns.categories import CategoryCoder
from riskdiff.columns.column_codec import ColumnCodec, Values
from riskdiff.columns.enforcement import skip
from riskdiff.columns.measures import DateCoder
from riskdiff.columns.schema import Name, find
from riskdiff.errors import InputError
from riskdiff.inference.regression import SCATTER, Regression, spelt

QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
MOST_GROUPS = 50
MOST_CORRELATED = 50
"""Only the first so many numbers get their correlations."""


def levels_of(codec: ColumnCodec) -> dict[Name, list | None]:
    """Return each category's levels as text, and None for a number. Dates are left out."""
    found: dict[Name, list | None] = {}
    for name, coder in codec.coders.items():
        if isinstance(coder, CategoryCoder):
            order = [level for level in coder.categories or coder.levels if level in coder.levels]
            found[name] = [*map(str, order)]
        elif not isinstance(coder, DateCoder):
            found[name] = None
    return found


def as_table(codec: ColumnCodec, values: Values) -> pd.DataFrame:
    """Return the columns of `levels_of`, with a line for each row or for each step of a series.

    A question that does not apply is empty, and an angle has no jump at zero.
    """
    values = skip(codec.rules, values, {})
    lines, table = max(column.size for column in values.values()), {}
    for name, coder in codec.coders.items():
        column: Any = values[name].repeat(lines // values[name].size)
        if isinstance(coder, CategoryCoder):
            levels, codes = np.unique([*map(str, coder.levels)], return_inverse=True)
            known = np.nan_to_num(column, nan=-1).astype(int)
            column = pd.Categorical.from_codes(np.append(codes, -1)[known], levels, validate=False)
        elif coder.circle:
            column = coder.circle.centred(column)
        if not isinstance(coder, DateCoder):
            table[name] = column
    return pd.DataFrame(table, copy=False)


def thresholds(codec: ColumnCodec, above: Mapping[Name, float] | None) -> dict[Name, float]:
    if above is not None and not isinstance(above, Mapping):
        raise InputError('`above` must be a dict, such as {"x": 1.5}.')
    numbers = [name for name, levels in levels_of(codec).items() if levels is None]
    found: dict[Name, float] = {}
    for name, value in (above or {}).items():
        if not isinstance(value, Real) or not np.isfinite(float(value)):
            raise InputError(f"--above needs a number for {name!r}, not {value!r}.")
        name = find(name, numbers, f"--above names {name!r}, which is no number here.")
        if codec.coders[name].column.period:
            raise InputError(f"--above names {name!r}, an angle, which has no above or below.")
        found[name] = value
    return found


class Quantities:
    def __init__(
        self,
        codec: ColumnCodec,
        by: Name | None = None,
        formula: str | None = None,
        above: Mapping[Name, float] | None = None,
    ) -> None:
        self.levels, self.above = levels_of(codec), thresholds(codec, above)
        self.numbers = [name for name, levels in self.levels.items() if levels is None]
        self.regression = None if formula is None else Regression(formula, self.levels)
        self.by = by
        self.groups: list = []
        if by is not None:
            self.by = by = find(by, self.levels, f"--by names {by!r}, which is no column here.")
            self.groups = self.levels[by] or getattr(codec.coders[by], "grid", None) or []
            if not 0 < len(self.groups) <= MOST_GROUPS:
                raise InputError(
                    f"--by needs a category with at most {MOST_GROUPS} levels, and {by!r} is not "
                    "one. If it should be, give it `kind: category` in the schema."
                )

    def __call__(self, rows: pd.DataFrame) -> dict[tuple[str, str], float]:
        """The keys are a group, which is "" for all the rows, and a quantity."""
        found = {("", name): value for name, value in self._of(rows, None)}
        if self.regression:
            outcome = self.regression.outcome.label
            for name, value in self.regression(rows).items():
                found["", f"scatter({outcome})" if name == SCATTER else f"coef({name})"] = value
        for group, own in self.split(rows):
            found |= {(group, name): value for name, value in self._of(own, self.by)}
        return found

    def split(self, rows: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
        for level in self.groups:
            yield f"{self.by}={spelt(level)}", rows[rows[self.by].array == level]

    def _of(self, rows: pd.DataFrame, without: Name | None) -> Iterator[tuple[str, float]]:
        if len(rows) < 2:
            return
        numbers = {name: rows[name].to_numpy(float) for name in self.numbers if name != without}
        for name, levels in self.levels.items():
            if name in numbers:
                if len(x := numbers[name][~np.isnan(numbers[name])]) < 2:
                    continue
                yield f"mean({name})", x.mean()
                yield f"sd({name})", x.std(ddof=1)
                for share, value in zip(QUANTILES, np.quantile(x, QUANTILES), strict=True):
                    yield f"q{share}({name})", value
                if name in self.above:
                    yield f"share({name}>{self.above[name]:g})", np.mean(x > self.above[name])
            elif levels and name != without:
                column = rows[name].array
                if not len(codes := column.codes[column.codes >= 0]):
                    continue
                counts = np.bincount(codes, minlength=len(column.categories))
                shares = dict(zip(column.categories, counts / len(codes), strict=True))
                yield from ((f"share({name}={level})", shares[level]) for level in levels)
        varied = [n for n, x in numbers.items() if np.fmax.reduce(x) > np.fmin.reduce(x)]
        if len(varied := varied[:MOST_CORRELATED]) > 1:
            table = np.array([numbers[name] for name in varied])
            gaps = np.isnan(table).any()
            matrix = pd.DataFrame(table.T).corr().to_numpy() if gaps else np.corrcoef(table)
            for (i, a), (j, b) in combinations(enumerate(varied), 2):
                if not np.isnan(matrix[i, j]):
                    yield f"corr({a}, {b})", matrix[i, j]
