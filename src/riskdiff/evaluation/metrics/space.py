"""The space in which rows are compared."""

import math

import numpy as np
import pandas as pd
import torch
from torch import Tensor

MAX_LEVELS = 32
"""A column's rarer levels share one point, as do those that the reference lacks."""


class Space:
    """Turns tables into points, on a scale that the reference rows alone decide.

    A model's own encoding is fitted on damaged rows, so distances in it could not be compared
    between corruptions. Numbers and dates are standardised. Categories are one-hot, scaled so
    that two levels lie 1 apart.
    """

    def __init__(self, reference: pd.DataFrame) -> None:
        self.numbers = reference.select_dtypes(["number", "datetime", "datetimetz"]).columns
        self.levels = {
            name: column.astype(str).value_counts().index[:MAX_LEVELS]
            for name, column in reference.drop(columns=self.numbers).items()
        }
        values = self._values(reference)
        self.mean = values.mean(axis=0)
        self.scale = np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), 1.0)

    def __call__(self, table: pd.DataFrame) -> Tensor:
        blocks = [(self._values(table) - self.mean) / self.scale]
        for name, levels in self.levels.items():
            codes = levels.get_indexer(table[name].astype(str))
            blocks.append((codes[:, None] == np.arange(len(levels))) / math.sqrt(2))
        return torch.tensor(np.hstack(blocks), dtype=torch.float32)

    def _values(self, table: pd.DataFrame) -> np.ndarray:
        values = np.empty((len(table), len(self.numbers)))
        for index, name in enumerate(self.numbers):
            column = table[name]
            is_date = pd.api.types.is_datetime64_any_dtype(column)
            values[:, index] = column.dt.as_unit("ms").astype("int64") if is_date else column
        return values
