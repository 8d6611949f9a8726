"""What `given` asks of a row: as evidence for the model, and as a test of its draws."""

import re
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from riskdiff.columns.angles import beside
from riskdiff.columns.categories import CategoryCoder
from riskdiff.columns.column_codec import Coder, ColumnCodec, Values
from riskdiff.columns.enforcement import skip
from riskdiff.columns.measures import DateCoder, NumberCoder
from riskdiff.columns.schema import Name, find
from riskdiff.errors import InputError
from riskdiff.inference.courses import Courses
from riskdiff.observation.batch import Batch, Bounds

COLON_BETWEEN_DATES = re.compile(r"^:|:(?=\s*(?:\d{4}-|$))")


@dataclass(frozen=True)
class Condition:
    """Exact values and closed ranges, as each column's coder reads them."""

    codec: ColumnCodec
    values: dict[Name, float]
    ranges: dict[Name, tuple[float, float]]
    listed: Callable[[Values], np.ndarray] | None = None
    """Draws which rows pass a cut, if they must."""
    arcs: dict[Name, tuple[float, float]] = field(default_factory=dict)
    """The ranges of angles that lie on both sides of where the circle is cut open."""
    courses: Courses = field(default_factory=Courses)

    @classmethod
    def parse(cls, codec: ColumnCodec, given: Mapping[Name, Any]) -> Self:
        values, ranges, arcs, courses = {}, {}, {}, Courses()
        for key, wish in given.items():
            name, steps = codec.place(key)
            low, high, is_arc = _allowed(codec.coders[name], wish)
            if steps is not None and codec.coders[name].column.period and low < high:
                raise InputError(f"{name!r} is an angle that turns with time. Give it no range.")
            if steps is not None:
                courses.add(name, steps, low, high)
            elif is_arc:
                arcs[name] = low, high
            elif low == high:  # Also a range that leaves one value is better served as evidence.
                values[name] = low
            else:
                ranges[name] = low, high
        return cls(codec, values, ranges, arcs=arcs, courses=courses)

    @property
    def ranged(self) -> bool:
        return bool(self.ranges) or self.courses.ranged

    def as_test(self) -> Self:
        """Return the same condition, with each value that a draw can hit as a range of one."""
        hits = {
            name: (value, value)
            for name, value in self.values.items()
            if isinstance(coder := self.codec.coders[name], CategoryCoder)
            or coder.scale.decimals == 0
        }
        values = {name: value for name, value in self.values.items() if name not in hits}
        return replace(self, values=values, ranges=self.ranges | hits)

    def evidence(self) -> Batch:
        """Return one row, in which what is not given is a gap."""
        given = {name: np.array([v]) for name, v in (self.values | self.courses.exact).items()}
        known = {name: (value, np.zeros(value.shape)) for name, value in given.items()}
        row = self.codec.encode_values(known, rows=1)
        for name, (low, high) in self.ranges.items():
            coder, span = self.codec.coders[name], self.codec.spans[name]
            if isinstance(coder, NumberCoder) and coder.width == 2 and not low <= 0 <= high:
                row.x[:, span.stop - 1], row.risk[:, span.stop - 1] = -1, 0  # It is not zero.
        return row

    def bounds(self) -> Bounds:
        """Return the box of the encoded rows that decode into the ranges."""
        box = torch.tensor([[-torch.inf], [torch.inf]]).repeat(1, self.codec.layout.cells)
        for name, (low, high) in self.ranges.items():
            coder = self.codec.coders[name]
            assert isinstance(coder, NumberCoder)
            scale = coder.scale
            # Whatever lies beyond the support decodes to its edge.
            low = low - scale.step / 2 if low > scale.support[0] else -np.inf
            high = high + scale.step / 2 if high < scale.support[1] else np.inf
            box[:, self.codec.spans[name].start] = torch.tensor(scale.encode(np.array([low, high])))
        for name, ends in self.courses.ends.items():
            if isinstance(coder := self.codec.coders[name], NumberCoder):
                box[:, self.codec.spans[name]] = torch.tensor(Courses.box(coder.scale, ends))
        return Bounds(*box)

    def select(self, x: Tensor, gaps: Tensor | None = None) -> Values:
        """Decode draws that were made given the evidence, and keep those that meet it all."""
        values = self.codec.decode_columns(x)
        if gaps is not None:
            self.codec.empty(values, gaps)
        # A float32 cell cannot carry every digit of the value that it was conditioned on.
        values |= {name: np.full(len(x), value) for name, value in self.values.items()}
        kept = np.ones(len(x), dtype=bool) & self.courses.select(values)
        for name, (low, high) in self.ranges.items():
            kept &= (low <= values[name]) & (values[name] <= high)
        fixed = {name: (value, value) for name, value in self.values.items()}
        kept &= ~self.codec.conform(values, self.ranges | fixed | self.courses.ends)
        for name, (low, high) in self.arcs.items():
            turned = beside(values[name], (low + high) / 2, self.codec.coders[name].circle.period)  # type: ignore[union-attr]
            kept &= (low - 1e-9 <= turned) & (turned <= high + 1e-9)
        if self.listed:
            kept &= self.listed(values)
        asked = skip(self.codec.rules, values, {})
        for name in self.ranges | self.arcs | fixed:
            kept &= ~np.isnan(asked[name])
        return {name: values[name][kept] for name in self.codec.coders}


def _allowed(coder: Coder, wish: Any) -> tuple[float, float, bool]:
    """Return the least and greatest value that meet a wish, and whether they are an arc's ends."""
    if isinstance(coder, CategoryCoder):
        return (level := _level(coder, wish)), level, False
    low, high = _edges(coder, wish)
    if coder.circle:
        low, high = coder.circle.arc(low, high)
        if low < high and coder.circle.is_cut(low, high):
            return low, high, True
    ends = (_exact(coder, low),) * 2 if low == high else _attainable(coder, low, high, wish)
    return *ends, False


def _level(coder: CategoryCoder, wish: Any) -> float:
    name = coder.column.name
    if not pd.api.types.is_scalar(wish):
        raise InputError(f"{name!r} is a category: give one level, not {wish!r}.")
    position = coder.read(pd.Series([wish], dtype=object))[0]
    if position >= 0:
        return position
    levels = [str(level) for level in coder.levels]
    return levels.index(str(find(wish, levels, f"{name!r} has no level {wish!r}.")))


def _edges(coder: NumberCoder, wish: Any) -> tuple[float, float]:
    """Read a value, a pair or "low:high". An edge that is None or empty is open."""
    name, parts = coder.column.name, wish if isinstance(wish, tuple | list) else [wish]
    if isinstance(wish, str):
        parts = COLON_BETWEEN_DATES.split(wish) if isinstance(coder, DateCoder) else wish.split(":")
    try:
        if len(parts) == 1 and not isinstance(wish, tuple | list):
            return (value := _value(coder, parts[0])), value
        low, high = (
            open_edge if part in (None, "", open_edge) else _value(coder, part)
            for part, open_edge in zip(parts, (-np.inf, np.inf), strict=True)
        )
    except (TypeError, ValueError):
        form = "a date (2024-01-31)" if isinstance(coder, DateCoder) else "a number"
        raise InputError(
            f"{name!r} must be given {form} or a range of two, not {wish!r}."
        ) from None
    if low > high and not coder.circle:
        raise InputError(f"The range {wish!r} for {name!r} is empty. Put its low end first.")
    return low, high


def _value(coder: NumberCoder, wish: Any) -> float:
    value = coder.position(wish) if isinstance(coder, DateCoder) else float(wish)
    if not np.isfinite(value):
        raise ValueError(wish)
    return value


def _exact(coder: NumberCoder, value: float) -> float:
    name, scale = coder.column.name, coder.scale
    if scale.decimals == 0 and value % 1 and not coder.is_atom(np.array(value)):
        raise InputError(f"The value given for {name!r} is finer than any that it holds. Round it.")
    if not scale.low <= value <= scale.high:
        if scale.low == scale.high or not coder.can_write(value):
            raise InputError(f"No row can have that value of {name!r}: {_support(coder)}.")
        warnings.warn(
            f"The value given for {name!r} is outside the data: {_support(coder)}. "
            "The other columns are extrapolated.",
            stacklevel=1,
        )
    return value


def _attainable(coder: NumberCoder, low: float, high: float, wish: Any) -> tuple[float, float]:
    """Narrow a range to the least and the greatest value in it that a sample can have."""
    scale = coder.scale
    low, high = max(low, scale.support[0]), min(high, scale.support[1])
    if coder.grid is not None:
        inside = [value for value in coder.grid if low <= value <= high]
    else:
        near = scale.round(np.add.outer([low, high], [-scale.step, 0, scale.step]).ravel())
        inside = near[(low <= near) & (near <= high)].tolist()
    if not inside:
        raise InputError(
            f"No value of {coder.column.name!r} lies in the range {wish!r}: {_support(coder)}. "
            "Widen the range."
        )
    return min(inside), max(inside)


def _support(coder: NumberCoder) -> str:
    low, high = coder.write(np.array([coder.scale.low, coder.scale.high]))
    return f"its values run from {low} to {high}"
