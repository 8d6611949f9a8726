"""Between a table in its own units and the cells that a model sees."""

from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from riskdiff.columns import cells, risks
from riskdiff.columns.categories import CategoryCoder
from riskdiff.columns.kinds import infer_schema
from riskdiff.columns.measures import DateCoder, NumberCoder
from riskdiff.columns.schema import Column, Name, Schema, find
from riskdiff.errors import DivergedError
from riskdiff.observation.batch import Batch, Layout

Coder = NumberCoder | CategoryCoder
"""Turns a column into floats (`read`, `write`), and those into cells (`encode`, `decode`)."""

CODERS: dict[str | None, type[Coder]] = {
    "real": NumberCoder,
    "integer": NumberCoder,
    "date": DateCoder,
    "category": CategoryCoder,
    "boolean": CategoryCoder,
}
LARGEST_CELL = 1e15
"""Its square still fits a float32."""


class TableCodec:
    """Lays each modelled column's cells side by side. Risks ride in a frame as `<column>_err`."""

    def __init__(self, schema: Schema, coders: list[Coder]) -> None:
        self.schema = schema
        self.coders = {coder.column.name: coder for coder in coders}
        edges = pairwise(accumulate((coder.width for coder in coders), initial=0))
        self.spans = {name: slice(*edge) for name, edge in zip(self.coders, edges, strict=True)}

    @classmethod
    def fit(cls, frame: pd.DataFrame, schema: Schema | None = None) -> Self:
        """Learn from training rows. What `schema` leaves open is inferred."""
        schema = infer_schema(frame, schema)
        coders = []
        for column in schema.modelled:
            risk = np.nan_to_num(risks.stated(frame, column, column.risk or ()))
            coders.append(CODERS[column.kind].fit(column, frame[column.name], risk))
        return cls(schema, coders)

    @property
    def layout(self) -> Layout:
        categories = []
        for name, span in self.spans.items():
            # The cell after a number's own is the flag for its zeros.
            start = span.start + isinstance(self.coders[name], NumberCoder)
            if start < span.stop:
                categories.append((start, span.stop))
        return Layout((sum(coder.width for coder in self.coders.values()),), tuple(categories))

    def read(self, frame: pd.DataFrame) -> dict[Name, tuple[np.ndarray, np.ndarray]]:
        """Return each modelled column's values and risks. A value with no stated risk is exact."""
        sources, columns = risks.sources(frame, self.schema), {}
        for name, coder in self.coders.items():
            series = frame[find(name, frame.columns, f"The table lacks the column {name!r}.")]
            values = coder.read(series)
            if isinstance(coder, NumberCoder):
                too_far = np.abs(coder.scale.encode(values)) > LARGEST_CELL
                cells.refuse(series, too_far, "is too far from the other values. Correct it.")
            columns[name] = values, np.nan_to_num(risks.stated(frame, coder.column, sources[name]))
        return columns

    def encode(self, frame: pd.DataFrame) -> Batch:
        return self.encode_values(self.read(frame), len(frame))

    def encode_values(self, columns: dict[Name, tuple[np.ndarray, np.ndarray]], rows: int) -> Batch:
        """Encode what `read` returns. A column that is left out is a gap."""
        x = np.zeros((rows, self.layout.cells), dtype=np.float32)
        risk = np.full_like(x, np.inf)
        for name, (values, value_risks) in columns.items():
            coded, coded_risk = self.coders[name].encode(values, value_risks)
            gaps = np.isnan(values)[:, None] | (coded_risk > LARGEST_CELL)
            x[:, self.spans[name]] = np.where(gaps, 0, coded)
            risk[:, self.spans[name]] = np.where(gaps, np.inf, coded_risk)
        return Batch(torch.from_numpy(x), torch.from_numpy(risk))

    def decode(self, x: Tensor) -> pd.DataFrame:
        return self.write(self.decode_values(x))

    def decode_values(self, x: Tensor) -> dict[Name, np.ndarray]:
        if not x.isfinite().all():
            raise DivergedError("The model gave values that are not finite. Train it again.")
        array = x.detach().cpu().double().numpy()
        return {name: self.coders[name].decode(array[:, span]) for name, span in self.spans.items()}

    def write(self, values: dict[Name, np.ndarray]) -> pd.DataFrame:
        return pd.DataFrame({name: self.coders[name].write(values[name]) for name in self.coders})

    def state(self) -> dict[str, Any]:
        return {
            "columns": [[column.name, column.entry()] for column in self.schema.columns],
            "coders": [coder.state() for coder in self.coders.values()],
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        schema = Schema(tuple(Column.from_entry(name, entry) for name, entry in state["columns"]))
        pairs = zip(schema.modelled, state["coders"], strict=True)
        return cls(schema, [CODERS[column.kind].from_state(column, s) for column, s in pairs])
