"""All that a frame says of its errors, and how that becomes a model's evidence."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch

from riskdiff.columns.cuts import OPEN
from riskdiff.columns.measures import NumberCoder
from riskdiff.columns.schema import Name
from riskdiff.errors import InputError
from riskdiff.observation import Batch, Observation
from riskdiff.observation.evidence import Kind
from riskdiff.observation.kinds import (
    LIMIT_REACH,
    Blunders,
    Correlated,
    Cut,
    Limits,
    Lopsided,
    NonDetects,
)

NEAR_SUPPORT = 4.0
"""The support bounds the draws of a cell that is within so many risks of its end."""
FINEST_GRAIN = 1e-3
SHARP = 0.04
"""A limit whose error is under so many standard deviations is taken as a step."""
EVEN = 0.02
"""An upper and a lower error that differ by under this share of their sum are one error."""


class Detail(NamedTuple):
    """What is stated of one column's cells besides a value and a risk."""

    up: np.ndarray
    down: np.ndarray
    side: np.ndarray
    """1 where the value is an upper limit, −1 where it is a lower one, and otherwise 0."""

    @property
    def skew(self) -> np.ndarray:
        return (self.up - self.down) / np.where(self.uneven, self.up + self.down, np.inf)

    def take(self, rows: np.ndarray) -> "Detail":
        return Detail(*(field[rows] for field in self))

    @property
    def uneven(self) -> np.ndarray:
        return np.abs(self.up - self.down) > EVEN * (self.up + self.down)


class Measurements(dict[Name, tuple[np.ndarray, np.ndarray]]):
    """Each column's values and risks, with the rest of what is known of their errors."""

    def __init__(self) -> None:
        super().__init__()
        self.details: dict[Name, Detail] = {}
        self.correlations: dict[tuple[Name, Name], np.ndarray] = {}
        self.weight: np.ndarray | None = None
        self.first_rows: np.ndarray | None = None
        """With repeats, the first row of each row's object."""

    @classmethod
    def of(cls, readings: Mapping[Name, tuple[np.ndarray, np.ndarray]]) -> "Measurements":
        if isinstance(readings, Measurements):
            return readings
        plain = cls()
        plain.update(readings)
        plain.details = {
            n: Detail(risk, risk, np.zeros_like(risk)) for n, (_, risk) in plain.items()
        }
        return plain

    def take(self, rows: np.ndarray) -> "Measurements":
        """Each of these rows counts as an object of its own."""
        some = Measurements()
        some.update({name: (values[rows], risks[rows]) for name, (values, risks) in self.items()})
        some.details = {name: detail.take(rows) for name, detail in self.details.items()}
        some.correlations = {both: values[rows] for both, values in self.correlations.items()}
        some.weight = None if self.weight is None else self.weight[rows]
        return some

    def objects(self, rows: int) -> np.ndarray:
        return np.arange(rows) if self.first_rows is None else self.first_rows

    def sides(self, name: Name) -> np.ndarray:
        return self.details[name].side if name in self.details else np.zeros_like(self[name][0])

    def are_plain(self, coders: Mapping[Name, object]) -> bool:
        """Whether values and risks say it all."""
        columns = [coder.column for coder in coders.values() if isinstance(coder, NumberCoder)]
        return not (
            self.correlations
            or self.weight is not None
            or any(c.blunders or c.cut or c.min is not None or c.max is not None for c in columns)
            or any(d.side.any() or d.uneven.any() for d in self.details.values())
        )

    def limit_errors(self, coder: NumberCoder) -> np.ndarray:
        """Return the encoded error of each limit that bounds a measurement, signed by its side."""
        values, (up, down, side) = self[coder.column.name][0], self.details[coder.column.name]
        if not side.any():
            return np.zeros_like(values)
        error = coder.scale.encode_risk(values, (up + down) / 2 / coder.risk_unit)
        return np.where(error > SHARP, side * error, 0)

    def bounds(self, coder: NumberCoder) -> tuple[np.ndarray, np.ndarray]:
        """Return the least and greatest true value that each of a column's cells allows."""
        column = coder.column
        values, side = self[column.name][0], self.details[column.name].side
        sharp = self.limit_errors(coder) == 0
        low = np.where(sharp & (side < 0), values, -np.inf)
        high = np.where(sharp & (side > 0), values, np.inf)
        if column.min is not None:
            low = low.clip(min=column.min)
        elif coder.scale.support[0] >= 0:
            low = np.where((side > 0) & (values > 0), 0, low)
        high = high if column.max is None else high.clip(max=column.max)
        return (np.ceil(low), np.floor(high)) if column.kind == "integer" else (low, high)


def encode(
    stated: Mapping[Name, object],
    coders: Mapping[Name, object],
    spans: Mapping[Name, slice],
    rows: Batch,
) -> Batch:
    """Add the further kinds of error to rows that hold each value with a symmetric risk."""
    if not isinstance(stated, Measurements) or stated.are_plain(coders):
        return rows
    x, risk = (field.numpy().copy() for field in rows)
    numbers = {
        n: c for n, c in coders.items() if isinstance(c, NumberCoder) and n in stated.details
    }
    places = {n: slice(spans[n].start, spans[n].stop, c.width) for n, c in numbers.items()}
    value, measured = x.copy(), np.ones_like(x)
    low, high = np.full_like(x, -np.inf), np.full_like(x, np.inf)
    up, down, rate, exact, limit, blur = np.zeros((6, *x.shape), dtype=x.dtype)
    for name, coder in numbers.items():
        at, shape = (slice(None), places[name]), x[:, places[name]].shape
        side = stated.details[name].side.reshape(shape) * np.isfinite(risk[at])
        noisy = (risk[at] > 0) & np.isfinite(risk[at]) & (side == 0)
        up[at], down[at] = (noisy * width.reshape(shape) for width in _widths(stated, coder))

        least, most = (end.reshape(shape) for end in _encoded_bounds(stated, coder))
        reach = NEAR_SUPPORT * np.maximum(risk[at], np.maximum(up[at], down[at]))
        near = noisy & ((x[at] - reach < least) | (x[at] + reach > most))
        low[at] = np.where(near | (side != 0), least, -np.inf)
        high[at] = np.where(near | (side != 0), most, np.inf)
        blur[at] = stated.limit_errors(coder).reshape(shape) * (side != 0)
        limit[at] = _encoded_limits(stated, coder).reshape(shape)
        most = np.where(blur[at] > 0, limit[at], most)
        least = np.where(blur[at] < 0, limit[at], least)
        reach = (most - least).clip(1e-6, LIMIT_REACH)
        x[at] = np.select([side > 0, side < 0], [most - reach / 2, least + reach / 2], x[at])
        risk[at] = np.where(side == 0, risk[at], np.hypot(reach / 12**0.5, blur[at]))
        measured[at] = (side == 0) | (blur[at] != 0)

        if coder.column.blunders:
            rate[at] = coder.column.blunders * (np.isfinite(risk[at]) & (side == 0))
            exact[at] = risk[at] == 0
            values = np.nan_to_num(stated[name][0])
            step = coder.scale.encode_risk(values, np.full_like(values, coder.scale.step))
            grain = step.reshape(shape).clip(min=FINEST_GRAIN) / (2 * np.pi) ** 0.5
            risk[at] = np.where(exact[at], grain, risk[at])

    kinds: list[Kind] = []
    noisy = (risk > 0) & np.isfinite(risk) & (measured > 0) & (blur == 0) & (exact == 0)
    if up.any() or down.any():
        lopsided = up + down > 0
        x = np.where(lopsided, x + (2 / np.pi) ** 0.5 * (up - down), x)
        risk = np.where(lopsided, ((1 - 2 / np.pi) * (up - down) ** 2 + up * down) ** 0.5, risk)
    if stated.correlations:
        root = _correlation_root(stated, {n: at.start for n, at in places.items()}, noisy)
        up, down = up * ~root.any(axis=2), down * ~root.any(axis=2)
        kinds.append(Correlated(*_tensors(root)))
    if up.any() or down.any():
        kinds.append(Lopsided(*_tensors(value, up, down)))
    if np.isfinite(low).any() or np.isfinite(high).any():
        kinds.append(Limits(*_tensors(low, high, measured)))
    if blur.any():
        kinds.append(NonDetects(*_tensors(limit, blur)))
    if any(coder.column.blunders for coder in numbers.values()):
        kinds.append(Blunders(*_tensors(value, rate, exact)))
    if any(coder.window for coder in numbers.values()):
        kinds.append(_cut(stated, numbers, places, x))
    weight = None if stated.weight is None else _tensors(stated.weight)[0]
    centre, scale = _tensors(x, risk)
    return Observation(centre, scale, tuple(kinds), weight)


def _cut(
    stated: Measurements, numbers: dict[Name, NumberCoder], places: dict[Name, slice], x: np.ndarray
) -> Cut:
    """A row whose cell is a gap or a limit was not listed for that cell's value."""
    low, high, error = np.full_like(x, -np.inf), np.full_like(x, np.inf), np.zeros_like(x)
    for name, coder in numbers.items():
        if window := coder.window:
            (values, risks), cell = stated[name], places[name].start
            at = ~np.isnan(values) & (stated.sides(name) == 0)
            low[at, cell] = window.low if window.low > -OPEN else -np.inf
            high[at, cell] = window.high if window.high < OPEN else np.inf
            error[at, cell] = window.at_edge(coder.scale, values[at], risks[at])
    return Cut(*_tensors(low, high, error))


def _widths(stated: Measurements, coder: NumberCoder) -> tuple[np.ndarray, np.ndarray]:
    """Return the encoded upper and lower errors, or 0 and 0 where they are alike."""
    values, (up, down, _) = stated[coder.column.name][0], stated.details[coder.column.name]
    uneven = stated.details[coder.column.name].uneven
    above, centre, below = (
        coder.scale.encode(values + shift / coder.risk_unit) for shift in (up, 0 * up, -down)
    )
    return np.nan_to_num(uneven * (above - centre)), np.nan_to_num(uneven * (centre - below))


def _encoded_bounds(stated: Measurements, coder: NumberCoder) -> tuple[np.ndarray, np.ndarray]:
    low, high = stated.bounds(coder)
    rounding = 0.499 * (coder.column.kind == "integer")
    return coder.scale.encode(low - rounding), coder.scale.encode(high + rounding)


def _encoded_limits(stated: Measurements, coder: NumberCoder) -> np.ndarray:
    name = coder.column.name
    values, side = np.nan_to_num(stated[name][0]), stated.sides(name)
    if coder.column.kind == "integer":
        values = np.where(side > 0, np.floor(values), np.ceil(values)) + side / 2
    return coder.scale.encode(values)


def _correlation_root(stated: Measurements, cell: dict[Name, int], noisy: np.ndarray) -> np.ndarray:
    """Return (rows, cells, columns that have correlations), as `Correlated` takes it."""
    names = list(dict.fromkeys(name for pair in stated.correlations for name in pair))
    matrix = np.zeros((len(noisy), len(names), len(names)))
    for (a, b), values in stated.correlations.items():
        i, j = names.index(a), names.index(b)
        matrix[:, i, j] = matrix[:, j, i] = values * noisy[:, cell[a]] * noisy[:, cell[b]]
    variances, axes = np.linalg.eigh(matrix + np.eye(len(names)))
    if (impossible := variances[:, 0] < -0.02).any():  # Rounding alone takes it a little below 0.
        raise InputError(
            f"The correlations of the errors of {', '.join(map(repr, names))} cannot all hold in "
            f"row {impossible.argmax()} (counted from 0). Correct them."
        )
    root = np.zeros((*noisy.shape, len(names)), dtype=np.float32)
    each = axes * variances.clip(min=0)[:, None] ** 0.5
    root[:, [cell[name] for name in names]] = each * matrix.any(axis=2, keepdims=True)
    return root


def _tensors(*arrays: np.ndarray) -> list[torch.Tensor]:
    return [torch.tensor(array, dtype=torch.float32) for array in arrays]
