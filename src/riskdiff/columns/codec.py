"""The codec that tables and series share: columns side by side, each through its own coder."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import accumulate, pairwise

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from riskdiff.columns import evidence
from riskdiff.columns.categories import CategoryCoder
from riskdiff.columns.measures import DateCoder, NumberCoder
from riskdiff.columns.rules import GAP, Room, Rule, Values, enforce
from riskdiff.columns.schema import Name
from riskdiff.errors import DivergedError
from riskdiff.observation.batch import Batch, Layout

Coder = NumberCoder | CategoryCoder
"""Turns a column into floats (`read`, `write`), and those into cells (`encode`, `decode`)."""

Readings = dict[Name, tuple[np.ndarray, np.ndarray]]
"""Each column's values, NaN at a gap, and their risks."""

LARGEST_CELL = 1e15
"""Its square still fits a float32."""


class Sheet(ABC):
    """A user's frame as a codec has read it, which writes results in that frame's own form."""

    rows: int
    readings: Readings

    @abstractmethod
    def estimates(
        self, centres: Values, deviations: Values, blunders: Values
    ) -> Iterator[pd.DataFrame]:
        """Yield every row with its estimates, their deviations and any chances of a blunder."""

    @abstractmethod
    def copies(self, rows: np.ndarray, draws: np.ndarray, values: Values) -> pd.DataFrame:
        """Return these rows with drawn values, each tagged with the number of its draw."""


class ColumnCodec(ABC):
    def __init__(self, coders: list[Coder], extent: tuple[int, ...] = ()) -> None:
        """`extent` is the shape of one column in one row."""
        self.coders = {coder.column.name: coder for coder in coders}
        self.extent = extent
        self.rules: list[Rule] = []
        edges = pairwise(accumulate((c.width * math.prod(extent) for c in coders), initial=0))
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
        return evidence.encode(columns, self.coders, self.spans, plain)

    def cells_of(self, x: Tensor, name: Name) -> np.ndarray:
        """Return one column's cells as its coder takes them, (values, width)."""
        cells = x[:, self.spans[name]].detach().cpu().double().numpy()
        return cells.reshape(-1, self.coders[name].width)

    def decode_columns(self, x: Tensor) -> Values:
        """Return each column's valid values, before any rule."""
        if not x.isfinite().all():
            raise DivergedError("The model gave values that are not finite. Train it again.")
        return {
            name: coder.decode(self.cells_of(x, name)).reshape(len(x), *self.extent)
            for name, coder in self.coders.items()
        }

    def conform(self, values: Values, ranges: dict[Name, tuple[float, float]]) -> np.ndarray:
        """Make samples keep the rules in place, within `ranges`. Tell which of them cannot."""
        rows, rooms = len(next(iter(values.values()))), {}
        for name in {name for rule in self.rules for name in rule.columns}:
            coder = self.coders[name]
            support = (
                (coder.scale.low, coder.scale.high)
                if isinstance(coder, NumberCoder)
                else (0, np.inf)
            )
            low, high = ranges.get(name, support)
            rooms[name] = Room(*(np.full(rows, float(v)) for v in (GAP * (low < high), low, high)))
        return enforce(self.rules, values, rooms)

    def decode_values(self, x: Tensor) -> Values:
        self.conform(values := self.decode_columns(x), {})
        return {name: values[name] for name in self.coders}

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
            elif isinstance(coder, CategoryCoder):
                levels = np.array([*map(str, coder.levels), None, "(not in training)"])
                table[name] = levels[np.nan_to_num(column, nan=-2).astype(int)]
        return pd.DataFrame(table)
