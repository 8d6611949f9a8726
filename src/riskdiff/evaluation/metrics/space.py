"""The space in which rows are compared."""

import math

import numpy as np
import pandas as pd
import torch
from torch import Tensor

MAX_LEVELS = 32
"""A column's rarer levels share one point, as do those that the reference lacks."""


class Space:
    """Turns tables into tensors, on a scale that the reference rows alone decide.

    A model's own encoding is fitted on damaged rows, so distances in it could not be compared
    between corruptions.
    """

    def __init__(self, reference: pd.DataFrame) -> None:
        self.numbers = measured(reference)
        self.levels = {
            name: column.dropna().astype(str).value_counts().index
            for name, column in reference.drop(columns=self.numbers).items()
        }
        self.columns = [*self.numbers, *self.levels]
        self.categories = range(len(self.numbers), len(self.columns))
        values = pd.DataFrame(self._values(reference))
        # In these units no square overflows, and a power of two loses no digit.
        units = 2.0 ** (np.frexp(values.abs().max().fillna(0).to_numpy(float))[1] - 1)
        self.mean = units * (values / units).mean().fillna(0).to_numpy()
        self.scale = np.where(values.max() > values.min(), units * (values / units).std(ddof=0), 1)

    def __call__(self, table: pd.DataFrame) -> Tensor:
        """Return points: standardised numbers and dates, and levels that lie 1 apart."""
        codes = self.codes(table)
        blocks = [codes[:, : len(self.numbers)]]
        for place, levels in zip(self.categories, self.levels.values(), strict=True):
            one_hot = codes[:, [place]] == torch.arange(min(len(levels), MAX_LEVELS))
            blocks.append(one_hot / math.sqrt(2))
        return torch.hstack(blocks)

    def codes(self, table: pd.DataFrame) -> Tensor:
        """Return a cell for each of `columns`. Levels count from the commonest; a gap is NaN."""
        cells = [(self._values(table) - self.mean) / self.scale]
        for name, levels in self.levels.items():
            codes = levels.get_indexer(table[name].astype(str)) % (len(levels) + 1)
            cells.append(np.where(table[name].isna(), np.nan, codes))
        return torch.tensor(np.column_stack(cells), dtype=torch.float32)

    def _values(self, table: pd.DataFrame) -> np.ndarray:
        return np.column_stack(
            [np.empty((len(table), 0)), *(as_floats(table[n]) for n in self.numbers)]
        )


def measured(table: pd.DataFrame) -> pd.Index:
    return table.select_dtypes(["number", "datetime", "datetimetz"]).columns


def as_floats(column: pd.Series) -> np.ndarray:
    """Dates count milliseconds."""
    if pd.api.types.is_datetime64_any_dtype(column):
        return np.where(column.isna(), np.nan, column.dt.as_unit("ms").array.asi8)
    return column.to_numpy(float, na_value=np.nan)
