"""Between a table in its own units and the cells that a model sees."""

from typing import Any, Self

import numpy as np
import pandas as pd

from riskdiff.columns import cells, pairing, risks
from riskdiff.columns.categories import CategoryCoder
from riskdiff.columns.column_codec import LARGEST_CELL, Coder, ColumnCodec, Readings, Values
from riskdiff.columns.measures import DateCoder, NumberCoder
from riskdiff.columns.recognition import check_frame, infer_schema
from riskdiff.columns.schema import Column, Name, Schema, find
from riskdiff.errors import InputError
from riskdiff.observation.batch import Batch, Layout
from riskdiff.tables import error_bars
from riskdiff.tables.sheet import TableSheet

CODERS: dict[str | None, type[Coder]] = {
    "real": NumberCoder,
    "integer": NumberCoder,
    "date": DateCoder,
    "category": CategoryCoder,
    "boolean": CategoryCoder,
}


class TableCodec(ColumnCodec):
    """Lays each modelled column's cells side by side. Risks ride in a frame as `<column>_err`."""

    def __init__(self, schema: Schema, coders: list[Coder]) -> None:
        super().__init__(coders)
        self.schema = schema

    @classmethod
    def fit(cls, frame: pd.DataFrame, schema: Schema | None = None) -> Self:
        """Learn from training rows. What `schema` leaves open is inferred."""
        schema = infer_schema(frame, schema)
        paired = pairing.of(frame, schema)
        coders = [
            CODERS[column.kind].fit(*risks.for_fitting(frame, column, paired))
            for column in schema.modelled
        ]
        return cls(schema, coders)

    @property
    def layout(self) -> Layout:
        categories = []
        for name, span in self.spans.items():
            # The cell after a number's own is the flag for its zeros.
            start = span.start + isinstance(self.coders[name], NumberCoder)
            if start < span.stop:
                categories.append((start, span.stop))
        # On a warped scale, any error's width depends on where it was seen.
        dependent = tuple(
            self.spans[name].start
            for name, coder in self.coders.items()
            if isinstance(coder, NumberCoder) and (coder.scale.law or not coder.scale.linear)
        )
        cells = sum(coder.width for coder in self.coders.values())
        return Layout((cells,), tuple(categories), dependent_risks=dependent)

    def read(self, frame: pd.DataFrame) -> Readings:
        """Return each modelled column's values and risks. A value with no stated risk is exact."""
        return error_bars.read(frame, self.schema, self._values)

    def _values(self, frame: pd.DataFrame) -> Values:
        columns = {}
        for name, coder in self.coders.items():
            series = frame[find(name, frame.columns, f"The table lacks the column {name!r}.")]
            values = coder.read(series)
            if isinstance(coder, NumberCoder):
                too_far = np.abs(coder.scale.encode(values)) > LARGEST_CELL
                cells.refuse(series, too_far, "is too far from the other values. Correct it.")
            columns[name] = values
        return columns

    def encode(self, frame: pd.DataFrame) -> Batch:
        return self.encode_values(self.read(frame), len(frame))

    def open(self, frame: pd.DataFrame) -> TableSheet:
        check_frame(frame)
        if frame.empty:
            raise InputError("The table has no rows to denoise.")
        return TableSheet(frame, self.read(frame), self.schema, self.coders)

    def write(self, values: Values, first: int = 0) -> pd.DataFrame:
        return pd.DataFrame({name: self.coders[name].write(values[name]) for name in self.coders})

    def flatten(self, frame: pd.DataFrame) -> pd.DataFrame:
        return self.tabulate({name: coder.read(frame[name]) for name, coder in self.coders.items()})

    def attribute(self, name: Name) -> Name:
        return find(name, self.coders, f"The model has no column {name!r}.")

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
