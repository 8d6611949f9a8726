"""A column that follows from others, to its rounding."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from riskdiff.columns.arithmetic import Expression
from riskdiff.columns.categories import CategoryCoder, Level
from riskdiff.columns.measures import UNIT_DAYS, NumberCoder
from riskdiff.columns.rules import Rule, Values
from riskdiff.columns.scale import rounded
from riskdiff.columns.schema import Name

DOUBLE, SINGLE = 1e-13, 3e-7
"""The relative error of some arithmetic in each precision."""
MOST_DIGITS = 13
LENIENCE = 1.05
"""A constant that was fitted to some rows may take another so far past its rounding."""


@dataclass(frozen=True)
class Variable:
    """A column as a formula sees it."""

    name: Name
    decimals: int | None = None
    digits: int | None = None
    """Significant ones, if the column was rounded to those."""
    blur: float = DOUBLE
    unit: str | None = None
    """Of a date."""
    levels: list[Level] | None = None
    turn: tuple[float, float] | None = None
    """Of an angle: its least value, and its period."""
    rounded: bool = False
    """Whether it was rounded after the formula was worked out."""

    @classmethod
    def of(cls, coder: NumberCoder | CategoryCoder, exact: np.ndarray) -> Self:
        name = coder.column.name
        if isinstance(coder, CategoryCoder):
            return cls(name, 0, blur=0.0, levels=coder.levels)
        decimals, unit = coder.scale.decimals, getattr(coder, "unit", None)
        if coder.circle:
            return cls(name, decimals, turn=(coder.circle.origin, coder.circle.period))
        values = np.unique(exact[np.isfinite(exact) & (exact != 0)])
        if unit or not len(values):
            return cls(name, decimals, unit=unit)
        if (decimals is None or decimals > 4 or coder.dtype == "float32") and _single(values):
            return cls(name, decimals, blur=SINGLE)
        return cls(name, decimals, _digits(values))

    def step(self, values: np.ndarray) -> np.ndarray:
        step = np.full(np.shape(values), 0.0 if self.decimals is None else 10.0**-self.decimals)
        if self.digits is None:
            return step
        return np.fmax(step, 10.0 ** (_decade(values) + 1 - self.digits))

    def round(self, values: np.ndarray) -> np.ndarray:
        if self.digits is not None:
            values = _to_digits(values, self.digits)
        return (values if self.decimals is None else rounded(values, self.decimals)) + 0.0

    def doubt(self, values: np.ndarray) -> np.ndarray:
        """Return how far each value may lie from the one that entered the formula."""
        return self.rounded * self.step(values) / 2 + self.blur * abs(values)

    def operand(self, values: np.ndarray) -> np.ndarray:
        """Return dates as days, and levels as themselves."""
        if self.levels is not None:
            return np.array(self.levels)[np.nan_to_num(values).astype(int)]
        if self.turn:
            return self.turn[0] + (values - self.turn[0]) % self.turn[1]
        if self.unit in ("Y", "M"):
            whole = np.floor(np.nan_to_num(values)).astype(np.int64)
            start = whole.astype(f"datetime64[{self.unit}]").astype("datetime64[D]").astype(float)
            return start + (values - whole) * UNIT_DAYS[self.unit]
        return values / round(1 / UNIT_DAYS[self.unit]) if self.unit else values


@dataclass(frozen=True)
class Formula(Rule):
    """Formulas may share columns, so they are not repaired one by one but by `projection`."""

    key = "formula"
    result: Variable
    text: str
    inputs: list[Variable]
    """In the order in which the text names them."""

    @classmethod
    def of(cls, result: Variable, text: str, variables: Mapping[str, Variable]) -> Self:
        """`variables` are listed under the words that the text has for them."""
        inputs = [variables[name] for name in Expression(text).names if name in variables]
        return cls(replace(result, rounded=True), text, inputs)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        inputs = [Variable(**fields) for fields in state["inputs"]]
        return cls(Variable(**state["result"]), state["text"], inputs)

    @property
    def variables(self) -> list[Variable]:
        return [self.result, *self.inputs]

    @property
    def columns(self) -> tuple[Name, ...]:
        return tuple(variable.name for variable in self.variables)

    @property
    def is_function(self) -> bool:
        """Whether the inputs as they are written give the result as it is written."""
        return not any(variable.rounded for variable in self.inputs)

    def __str__(self) -> str:
        return f"{self.result.name} = {self.text}" + ", up to rounding" * (not self.is_function)

    def entry(self) -> dict[str, Any]:
        return {self.key: self.result.name, "is": self.text}

    def with_rounded(self, names: list[Name]) -> Self:
        return replace(self, inputs=[replace(v, rounded=v.name in names) for v in self.inputs])

    def residual(self, values: Values, smooth: bool = False) -> np.ndarray:
        """Return the result less the formula's value, or NaN where that is not defined."""
        operands = {
            w: v.operand(values[v.name]) for w, v in zip(self._words, self.inputs, strict=True)
        }
        result = self.result
        residual = result.operand(values[result.name]) - self._expression(operands, smooth)
        known = np.isfinite(residual + sum(values[name] for name in self.columns))
        known &= np.all([values[v.name] >= 0 for v in self.inputs if v.levels], axis=0)
        return np.where(known, residual / (UNIT_DAYS[result.unit] if result.unit else 1), np.nan)

    def effects(self, values: Values, shifts: Values) -> np.ndarray:
        """Return how each column's shift alone changes the smooth residual, (columns, rows)."""
        here = self.residual(values, smooth=True)
        effects = np.zeros((len(self.variables), len(here)))
        for effect, variable in zip(effects, self.variables, strict=True):
            if not variable.levels and np.any(shift := shifts[variable.name]):
                shifted = values | {variable.name: values[variable.name] + shift}
                effect[:] = np.nan_to_num(self.residual(shifted, smooth=True) - here)
        return effects

    def tolerance(self, values: Values) -> np.ndarray:
        """Return the most that rounding can add to the residual."""
        doubts = {v.name: v.doubt(values[v.name]) for v in self.variables}
        effects = [self.effects(values, doubts)]
        if not self.is_function:
            effects.append(self.effects(values, {name: -d for name, d in doubts.items()}))
        return abs(np.array(effects)).max(axis=0).sum(axis=0) * (1 + 1e-6)

    def missed(self, values: Values, lenience: float = 1.0) -> np.ndarray:
        return abs(self.residual(values)) > lenience * self.tolerance(values)

    def broken(self, values: Values) -> np.ndarray:
        return self.missed(values, LENIENCE)

    def excess(self, values: Values, risks: Values) -> tuple[np.ndarray, np.ndarray]:
        # Errors can be large, and a curved formula steeper between the value and the truth.
        above, below = (
            abs(self.effects(values, {name: side * risks[name] for name in self.columns}))
            for side in (1, -1)
        )
        beyond = abs(self.residual(values)) - self.tolerance(values)
        return beyond.clip(min=0), np.hypot.reduce(np.maximum(above, below))

    @cached_property
    def _expression(self) -> Expression:
        return Expression(self.text)

    @cached_property
    def _words(self) -> list[str]:
        words = self._expression.names
        return words if len(words) == len(self.inputs) else [w for w in words if w != "pi"]


def _decade(values: np.ndarray) -> np.ndarray:
    return np.floor(np.log10(np.fmax(abs(values), 1e-200)))


def _to_digits(values: np.ndarray, digits: int) -> np.ndarray:
    decimals = digits - 1 - _decade(values)
    up, down = 10.0 ** decimals.clip(min=0), 10.0 ** (-decimals).clip(min=0)
    return (values * up / down).round() * down / up


def _digits(values: np.ndarray) -> int | None:
    """Return the significant digits, if values of more than one magnitude use them all."""
    for digits in range(1, MOST_DIGITS + 1):
        fits = np.isclose(_to_digits(values, digits), values, rtol=1e-15, atol=0)
        if fits.all():
            counts = np.unique(_decade(values), return_counts=True)[1]
            return digits if digits > 2 and np.count_nonzero(counts >= 5) > 1 else None
        values = values[~fits]
    return None


def _single(values: np.ndarray) -> bool:
    """Whether the values use all the digits of a float32, and no more."""
    some = values[:: len(values) // 200 + 1].clip(-1e38, 1e38)
    singles = some.astype(np.float32)
    fit = (singles == some).all() or (singles.astype(str).astype(float) == some).all()
    spelt = (np.format_float_scientific(abs(value)).split("e")[0] for value in singles)
    return bool(fit) and any(len(digits.replace(".", "")) > 7 for digits in spelt)
