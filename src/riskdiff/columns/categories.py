"""The coder for categories and booleans: each level is a point, and decoding takes the nearest."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from riskdiff.columns import cells
from riskdiff.columns.schema import Column
from riskdiff.columns.sizes import MAX_LEVELS
from riskdiff.errors import InputError

MAX_ONE_HOT = 12
DISTANCES_AT_ONCE = 2**22

Level = str | int | float | bool


def codebook(levels: int) -> np.ndarray:
    """Return a row of ±1 for each level: one cell for two, one-hot for a few, else a Hamming code.

    Two words of a Hamming code differ in at least three cells, so one stray cell changes no level.
    """
    if levels <= 2:
        return np.array([[-1.0], [1.0]])[:levels]
    if levels <= MAX_ONE_HOT:
        return 2 * np.eye(levels) - 1
    width = (levels - 1).bit_length()
    data = _bits(np.arange(levels), width)
    checks = [n for n in range(3, 64) if n.bit_count() > 1][:width]
    parity = data @ _bits(np.array(checks), checks[-1].bit_length()) % 2
    return 2.0 * np.hstack([data, parity]) - 1


@dataclass(frozen=True)
class CategoryCoder:
    """Its values are positions in `levels`."""

    column: Column
    dtype: str
    levels: list[Level]
    counts: list[int]
    categories: list[Level] | None = None
    """The categories of a pandas Categorical, used or not."""
    ordered: bool = False

    @classmethod
    def fit(cls, column: Column, series: pd.Series, risks: np.ndarray) -> Self:
        keys = _keys(column, series).reset_index(drop=True).dropna()
        counts = keys.value_counts().sort_index()
        if not 0 < len(counts) <= MAX_LEVELS:
            raise InputError(
                f"Column {column.name!r} has {len(counts):,} levels, and a category has 1 to "
                f"{MAX_LEVELS:,}. Merge rare levels, or give it `kind: ignore` in the schema."
            )
        first_rows = keys.drop_duplicates().sort_values().index
        levels = [_plain(level) for level in series.iloc[first_rows]]
        if isinstance(series.dtype, pd.CategoricalDtype):
            categories = [_plain(level) for level in series.dtype.categories]
            return cls(column, "category", levels, counts.tolist(), categories, series.cat.ordered)
        keeps_type = series.dtype.kind in "biuf" or isinstance(series.dtype, pd.StringDtype)
        return cls(column, str(series.dtype) if keeps_type else "object", levels, counts.tolist())

    @cached_property
    def codes(self) -> np.ndarray:
        codes = codebook(len(self.levels))
        return codes - np.average(codes, axis=0, weights=self.counts)

    @property
    def width(self) -> int:
        return self.codes.shape[1]

    def read(self, series: pd.Series) -> np.ndarray:
        """Return NaN for a gap, and -1 for a level that training did not see."""
        known = pd.Index(_keys(self.column, pd.Series(self.levels, dtype=object)))
        keys = _keys(self.column, series)
        # A model of release 0.1.0 may hold one level in both Unicode forms.
        positions = np.append(np.flatnonzero(~known.duplicated()), -1)
        return np.where(keys.isna(), np.nan, positions[known.unique().get_indexer(keys)])

    def write(self, values: np.ndarray) -> pd.Series:
        levels = pd.Series(np.array(self.levels, dtype=object)[values.astype(int)], dtype=object)
        if self.categories is not None:
            return levels.astype(pd.CategoricalDtype(self.categories, self.ordered))
        return levels.astype(self.dtype)

    def encode(self, values: np.ndarray, risks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x = self.codes[np.nan_to_num(values).astype(int)]
        return x, np.broadcast_to(np.where(values >= 0, 0, np.inf)[:, None], x.shape)

    def decode(self, x: np.ndarray) -> np.ndarray:
        parts = np.array_split(x, len(x) * len(self.levels) // DISTANCES_AT_ONCE + 1)
        half = np.square(self.codes).sum(axis=1) / 2
        return np.concatenate([(part @ self.codes.T - half).argmax(axis=1) for part in parts]) * 1.0

    def state(self) -> dict[str, Any]:
        fields = ("dtype", "levels", "counts", "categories", "ordered")
        return {field: getattr(self, field) for field in fields}

    @classmethod
    def from_state(cls, column: Column, state: dict[str, Any]) -> Self:
        return cls(column, **state)


def _keys(column: Column, series: pd.Series) -> pd.Series:
    keys = cells.labels(series, column.missing)
    if column.kind == "boolean":
        return cells.text(keys).str.lower().astype(object)
    return keys


def _plain(level: object) -> Level:
    level = level.item() if isinstance(level, np.generic) else level
    return level if isinstance(level, Level) else str(level)


def _bits(numbers: np.ndarray, width: int) -> np.ndarray:
    return (numbers[:, None] >> np.arange(width)) & 1
