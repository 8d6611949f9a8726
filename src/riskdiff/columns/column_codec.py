"""The codec that tables and series share: columns side by side, each through its own coder."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from itertools import accumulate, pairwise
from types import MappingProxyType
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from riskdiff.columns import stated_errors
from riskdiff.columns.categories import CategoryCoder
from riskdiff.columns.enforcement import enforce
from riskdiff.columns.measures import DateCoder, NumberCoder
from riskdiff.columns.rules import GAP, Room, Rule, Values
from riskdiff.columns.schema import Name
from riskdiff.errors import DivergedError, InputError
from riskdiff.observation.batch import Batch, Layout

Coder = NumberCoder | CategoryCoder
"""Turns a column into floats (`read`, `write`), and those into cells (`encode`, `decode`)."""

Readings = dict[Name, tuple[np.ndarray, np.ndarray]]
"""Each column's values, NaN at a gap, and their risks."""

More = Mapping[Name, Mapping[str, np.ndarray]]
"""Further results for some columns, each under a suffix for the column's name."""
NO_MORE: More = MappingProxyType({})

NO_STATICS = "This model has no static attributes. They come from `fit --series --statics`."

LARGEST_CELL = 1e15
"""Its square still fits a float32."""


class Sheet(ABC):
    """A user's frame as a codec has read it, which writes results in that frame's own form."""

    rows: int
    readings: Readings
    chances: Mapping[Name, np.ndarray] = MappingProxyType({})
    """(rows, levels), to be filled in for the columns whose probabilities the sheet writes."""

    @abstractmethod
    def estimates(
        self, centres: Values, deviations: Values, blunders: Values, more: More = NO_MORE
    ) -> Iterator[pd.DataFrame]:
        """Yield every row with its estimates, their deviations and any chances of a blunder."""

    @abstractmethod
    def copies(self, rows: np.ndarray, draws: np.ndarray, values: Values) -> pd.DataFrame:
        """Return these rows with drawn values, each tagged with the number of its draw."""


class ColumnCodec(ABC):
    rules_in_estimates = True
    """Whether means and modes keep the rules. Those of an earlier release's model did not."""

    def __init__(
        self, coders: list[Coder], extents: Mapping[Name, tuple[int]] | None = None
    ) -> None:
        """`extents` has the shape, in one row, of each column that runs over time."""
        self.coders = {coder.column.name: coder for coder in coders}
        self.extents: dict[Name, tuple[int, ...]] = {
            name: (extents or {}).get(name, ()) for name in self.coders
        }
        self.rules: list[Rule] = []
        sizes = (c.width * math.prod(self.extents[name]) for name, c in self.coders.items())
        edges = pairwise(accumulate(sizes, initial=0))
        self.spans = {name: slice(*edge) for name, edge in zip(self.coders, edges, strict=True)}

    @property
    @abstractmethod
    def layout(self) -> Layout: ...

    @abstractmethod
    def encode(self, frame: pd.DataFrame) -> Batch: ...

    @abstractmethod
    def open(self, frame: pd.DataFrame) -> Sheet:
        """Read rows to denoise, and warn of whatever in them the model cannot use."""

    @abstractmethod
    def write(self, values: Values, first: int = 0) -> pd.DataFrame:
        """Return new rows in the data's own form. Any ids count from `first`."""

    @abstractmethod
    def attribute(self, name: Name) -> Name:
        """Return the column that `name` spells, if it has one value a row that can be given."""

    def place(self, name: Name) -> tuple[Name, np.ndarray | None]:
        """Return the column that a condition names and, if it runs over time, the steps."""
        return self.attribute(name), None

    def with_statics(self, statics: pd.DataFrame) -> Self:
        """Return a codec that opens series together with this table of their attributes."""
        raise InputError(NO_STATICS)

    def separate(self, frame: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame | None]:
        """Divide a written frame into the user's rows and any table of static attributes."""
        return frame, None

    def encode_values(self, columns: Readings, rows: int) -> Batch:
        """A column that is left out is a gap."""
        x = np.zeros((rows, self.layout.cells), dtype=np.float32)
        risk = np.full_like(x, np.inf)
        for name, (values, risks) in columns.items():
            span, values = self.spans[name], values.ravel()
            coded, coded_risk = self.coders[name].encode(values, risks.ravel())
            gaps = np.isnan(values)[:, None] | (coded_risk > LARGEST_CELL)
            x[:, span] = np.where(gaps, 0, coded).reshape(x[:, span].shape)
            risk[:, span] = np.where(gaps, np.inf, coded_risk).reshape(x[:, span].shape)
        plain = Batch(torch.from_numpy(x), torch.from_numpy(risk))
        return stated_errors.encode(columns, self.coders, self.spans, plain)

    def cells_of(self, x: Tensor, name: Name) -> np.ndarray:
        """Return one column's cells as its coder takes them, (values, width)."""
        cells = x[:, self.spans[name]].detach().cpu().double().numpy()
        return cells.reshape(-1, self.coders[name].width)

    def decode_columns(self, x: Tensor) -> Values:
        """Return each column's valid values, before any rule."""
        if not x.isfinite().all():
            raise DivergedError("The model gave values that are not finite. Train it again.")
        return {
            name: coder.decode(self.cells_of(x, name)).reshape(len(x), *self.extents[name])
            for name, coder in self.coders.items()
        }

    def conform(self, values: Values, ranges: Mapping[Name, Any]) -> np.ndarray:
        """Make samples keep the rules in place, within `ranges`. Tell which of them cannot.

        A signal's range has two ends for each step, which are NaN where it is free.
        """
        rooms = {}
        for name in {name for rule in self.rules for name in rule.columns}:
            coder = self.coders[name]
            support = coder.scale.support if isinstance(coder, NumberCoder) else (0, np.inf)
            low, high = (
                np.full(values[name].shape, np.where(np.isnan(end), free, end), dtype=float)
                for end, free in zip(ranges.get(name, support), support, strict=True)
            )
            rooms[name] = Room(GAP * (low < high), low, high, coder)
        return enforce(self.rules, values, rooms)

    def decode_values(self, x: Tensor) -> Values:
        self.conform(values := self.decode_columns(x), {})
        return {name: values[name] for name in self.coders}

    def empty(self, values: Values, gaps: Tensor) -> None:
        """Put NaN in the gaps that a model drew together with these values."""
        for name, column in values.items():
            column[self.cells_of(gaps, name)[:, 0].reshape(column.shape) > 0] = np.nan

    def blank(self, frame: pd.DataFrame, gaps: Tensor) -> pd.DataFrame:
        """Empty the cells of written rows, in types that can be empty."""
        raise NotImplementedError

    def decode(self, x: Tensor, first_id: int = 0) -> pd.DataFrame:
        return self.write(self.decode_values(x), first_id)

    def tabulate(self, values: Values) -> pd.DataFrame:
        """Return numbers, dates and levels as text, with a line for each row or each step."""
        table: dict[Name, np.ndarray] = {}
        for name, coder in self.coders.items():
            table[name] = column = values[name].ravel()
            if isinstance(coder, DateCoder):
                table[name] = coder.times(column)
            elif isinstance(coder, NumberCoder):
                table[name] = coder.wrapped(column)
            else:
                levels = np.array([*map(str, coder.levels), None, "(not in training)"])
                table[name] = levels[np.nan_to_num(column, nan=-2).astype(int)]
        return pd.DataFrame(table)
