"""Estimate the true values behind a table's noisy and missing cells."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from pandas.api.types import infer_dtype
from scipy.stats import mode
from torch import Tensor

from riskdiff.columns import cells, risks
from riskdiff.columns.categories import CategoryCoder
from riskdiff.columns.kinds import check_frame
from riskdiff.columns.measures import DateCoder, NumberCoder
from riskdiff.columns.schema import Name, find
from riskdiff.errors import InputError
from riskdiff.observation.batch import Batch
from riskdiff.tables.codec import TableCodec

DRAWS_FOR_A_MEAN = 64
CELLS_AT_ONCE = 500_000
RESOLUTION = 0.01
"""The least risk that a sampler resolves, in standard deviations."""

Values = dict[Name, np.ndarray]


class Denoiser:
    """Takes a frame's posteriors from `draw`, which samples once for each row of evidence."""

    def __init__(self, codec: TableCodec, draw: Callable[[Batch], Tensor], frame: pd.DataFrame):
        check_frame(frame)
        if frame.empty:
            raise InputError("The table has no rows to denoise.")
        self.frame, self.draw = frame, draw
        self.names = {
            name: find(name, frame.columns, f"The table lacks the column {name!r}.")
            for name in codec.coders
        }
        read = codec.read(frame)
        # A new row may truly lie beyond the training rows.
        coders = [
            coder.widened(*read[name]) if isinstance(coder, NumberCoder) else coder
            for name, coder in codec.coders.items()
        ]
        self.codec = TableCodec(codec.schema, coders)
        self.evidence = codec.encode_values(read, len(frame))
        self.values = {name: values for name, (values, _) in read.items()}
        self.damaged = {name: np.isnan(v) | (risk > 0) for name, (v, risk) in read.items()}
        self.has_damage = np.any(list(self.damaged.values()), axis=0)
        spent = {name for names in risks.sources(frame, codec.schema).values() for name in names}
        self.kept = [name for name in frame.columns if name not in spent]
        self._warn_of_unseen_levels()
        if not self.has_damage.any():
            warnings.warn("No cell is missing or has a risk, so none changes.", stacklevel=1)

    def means(self) -> Iterator[pd.DataFrame]:
        """Yield posterior means, or modes for categories, with deviations in `<column>_err`."""
        centres = {name: values.copy() for name, values in self.values.items()}
        deviations = {name: np.zeros(len(self.frame)) for name in centres}
        todo = np.flatnonzero(self.has_damage)
        size = CELLS_AT_ONCE // (DRAWS_FOR_A_MEAN * self.codec.layout.cells) + 1
        for start in range(0, len(todo), size):
            rows = todo[start : start + size]
            for name, values in self._draw_rows(np.tile(rows, DRAWS_FOR_A_MEAN)).items():
                drawn, coder = values.reshape(DRAWS_FOR_A_MEAN, -1), self.codec.coders[name]
                if isinstance(coder, CategoryCoder):
                    centres[name][rows] = mode(drawn).mode
                else:
                    mean, deviation = drawn.mean(axis=0), drawn.std(axis=0, ddof=1)
                    if coder.scale.decimals is not None:
                        mean, deviation = np.round([mean, deviation], coder.scale.decimals + 3)
                    centres[name][rows], deviations[name][rows] = mean, deviation * coder.risk_unit

        everything = np.arange(len(self.frame))
        result = self._table(centres, everything, whole=False)
        for name, coder in self.codec.coders.items():
            if isinstance(coder, NumberCoder):
                error = risks.error_name(name)
                self._refuse_taken(error)
                after = result.columns.get_loc(self.names[name]) + 1
                result.insert(after, error, deviations[name] * self.damaged[name])
        yield result.set_axis(self.frame.index)

    def draws(self, count: int) -> Iterator[pd.DataFrame]:
        """Yield `count` complete copies of the table, one after another, in parts."""
        for tag in ("_row", "_draw"):
            self._refuse_taken(tag)
        total, size = count * len(self.frame), CELLS_AT_ONCE // self.codec.layout.cells + 1
        for start in range(0, total, size):
            copies, rows = np.divmod(np.arange(start, min(start + size, total)), len(self.frame))
            values = {name: column[rows] for name, column in self.values.items()}
            todo = self.has_damage[rows]
            for name, drawn in self._draw_rows(rows[todo]).items():
                values[name][todo] = drawn
            yield self._table(values, rows, whole=True).assign(_row=rows, _draw=copies)

    def _draw_rows(self, rows: np.ndarray) -> Values:
        """Draw once for each row.

        Under a risk finer than `RESOLUTION` the prior is flat, so the posterior has the shape of
        the noise: draw it at that size, and shrink it.
        """
        seen, risk = self.evidence.take(torch.from_numpy(rows))
        fine = (risk > 0) & (risk < RESOLUTION)
        x = self.draw(Batch(seen, risk.masked_fill(fine, RESOLUTION))).double()
        # A cell that moved far is one that heavy-tailed noise had thrown.
        fine &= (x - seen).abs() < 30 * RESOLUTION
        for name, coder in self.codec.coders.items():
            i = self.codec.spans[name].start
            if isinstance(coder, NumberCoder) and fine[:, i].any():
                measured = torch.from_numpy(coder.scale.encode(self.values[name][rows]))
                shrunk = measured + (x[:, i] - seen[:, i]) * risk[:, i] / RESOLUTION
                x[:, i] = torch.where(fine[:, i], shrunk, x[:, i])
        return self.codec.decode_values(x)

    def _table(self, estimates: Values, rows: np.ndarray, whole: bool) -> pd.DataFrame:
        """Return these rows of the input with their damaged cells replaced."""
        table = {name: self.frame[name].iloc[rows].reset_index(drop=True) for name in self.kept}
        for name, column in self.names.items():
            coder, damaged = self.codec.coders[name], self.damaged[name][rows]
            if isinstance(coder, CategoryCoder | DateCoder):
                table[column] = _replace(table[column], damaged, coder, estimates[name][damaged])
            elif self.damaged[name].any() or not cells.holds_numbers(table[column]):
                values = np.where(damaged, estimates[name], self.values[name][rows])
                table[column] = pd.Series(values).astype(self._number_dtype(name, coder, whole))
        return pd.DataFrame(table)

    def _number_dtype(self, name: Name, coder: NumberCoder, whole: bool) -> str:
        """Keep the input's type wherever it can hold the result."""
        series, damaged = self.frame[self.names[name]], self.damaged[name]
        typed = cells.holds_numbers(series)
        if typed and series.dtype.kind == "f":
            return str(series.dtype)
        fractions = (damaged.any() and not whole) or (self.values[name][~damaged] % 1).any()
        if fractions or coder.column.kind != "integer":
            return "float64"
        own = replace(coder, dtype=str(series.dtype))
        fits = typed and own.can_write(coder.scale.low) and own.can_write(coder.scale.high)
        return own.dtype if fits else "int64"

    def _refuse_taken(self, name: str) -> None:
        if name in self.kept:
            raise InputError(f"The result needs the column name {name!r}. Rename that column.")

    def _warn_of_unseen_levels(self) -> None:
        for name, coder in self.codec.coders.items():
            if isinstance(coder, CategoryCoder) and (unseen := self.values[name] < 0).any():
                example = self.frame[self.names[name]].iloc[unseen.argmax()]
                warnings.warn(
                    f"{name!r} has levels that the model has not seen, such as {example!r}. "
                    "They are kept, and tell it nothing about the rest of their rows.",
                    stacklevel=1,
                )


def _replace(
    original: pd.Series, damaged: np.ndarray, coder: CategoryCoder | DateCoder, values: np.ndarray
) -> pd.Series:
    """Put levels or dates into a column, in its own type."""
    if not damaged.any():
        return original
    is_time = isinstance(coder, DateCoder) and original.dtype.kind == "M"
    if isinstance(coder, DateCoder):
        dtype = "date" if infer_dtype(original) == "date" else str(original.dtype)
        filling = coder.write_as(values, dtype)
    else:
        filling = coder.write(values)
    merged = original.to_numpy(dtype=object, copy=True)
    merged[damaged] = filling.to_numpy(dtype=object)
    if isinstance(original.dtype, pd.CategoricalDtype):
        levels = original.cat.categories.union(
            pd.Index(filling.astype(object).unique()), sort=False
        )
        return pd.Series(pd.Categorical(merged, levels, original.cat.ordered))
    keeps_type = is_time or not isinstance(original.dtype, np.dtype)
    return (
        pd.Series(merged, dtype=original.dtype) if keeps_type else pd.Series(merged).infer_objects()
    )
