"""Least squares on clean rows, from a formula such as "y ~ x + site" that is never run."""

import re
import warnings
from collections.abc import Callable, Mapping
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from riskdiff.columns.schema import Name, find
from riskdiff.errors import InputError

FUNCTIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "abs": np.abs,
}
CALL = re.compile(r"(?:np\.)?(\w+)\((?:`([^`]+)`|([\w.]+))(?: ?\*\* ?(\d))?\)")
SCATTER = "scatter"
MOST_LEVELS = 200


class Factor(NamedTuple):
    label: str
    column: Name
    function: str = "I"
    power: int = 1

    def values(self, column: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return FUNCTIONS.get(self.function, np.asarray)(column.astype(float) ** self.power)


class Regression:
    """`levels` has each column's levels in order, or None for a number.

    A category is coded against its first level, wherever the rest of its term is in the model too.
    """

    def __init__(self, formula: str, levels: Mapping[Name, list | None]) -> None:
        self.formula, self.levels = formula, dict(levels)
        (outcome,), *terms = ([self._factor(text) for text in term] for term in _parse(formula))
        self.outcome, self.terms = outcome, terms
        if any(map(self._bends, terms)):
            warnings.warn(
                "A bend too faint to need a component of its own is shrunk towards none, so the "
                "interval of a power, or of a product of numbers, may be too narrow near 0.",
                stacklevel=1,
            )
        if self.is_category(outcome):
            raise InputError(
                f"The outcome {outcome.label!r} is a category. For its share by the levels of "
                "another column, use summary --by, or estimate."
            )

    def __call__(self, rows: pd.DataFrame) -> dict[str, float]:
        used = {factor.column for term in ([self.outcome], *self.terms) for factor in term}
        rows = rows.dropna(subset=list(used))  # questions that do not apply
        design, y = self.design(rows), self.outcome.values(rows[self.outcome.column].to_numpy())
        x = np.stack(list(design.values()), axis=1)
        usable = np.isfinite(x).all(axis=1) & np.isfinite(y)
        if usable.mean() < 0.99:
            warnings.warn(
                f"Some rows of the population have no finite value in {self.formula!r}, as with "
                "the logarithm of 0. They are left out.",
                stacklevel=1,
            )
        x, y = x[usable], y[usable]
        sizes = np.sqrt((x**2).sum(axis=0))
        present = sizes > 0  # A rare level may be in no row.
        fitted = np.full(len(design) + 1, np.nan)
        if present.any():
            x = x[:, present] / sizes[present]
            solution, _, rank, _ = np.linalg.lstsq(x, y, rcond=1e-9)
            if rank == len(solution):
                fitted[:-1][present] = solution / sizes[present]
                fitted[-1] = np.sqrt(np.sum((y - x @ solution) ** 2) / max(len(y) - rank, 1))
        return dict(zip([*design, SCATTER], fitted.tolist(), strict=True))

    def check(self, draws: pd.DataFrame) -> None:
        if draws[SCATTER].isna().all():
            raise InputError(
                f"The terms of {self.formula!r} cannot be told apart, since one is constant or "
                "follows from the others. Drop one."
            )

    def design(self, rows: pd.DataFrame) -> dict[str, np.ndarray]:
        columns, spanned = {}, [set(term) for term in self.terms]
        for term in self.terms:
            each = []
            for factor in term:
                each.append(self._coded(factor, rows, set(term) - {factor} in spanned))
                if self.is_category(factor):
                    spanned.append(set(term) - {factor})
            for parts in product(*(coded.items() for coded in each)):
                name = ":".join(label for label, _ in parts) or "Intercept"
                name = f"`{name}`" if name == SCATTER else name
                columns[name] = np.prod([np.ones(len(rows)), *(v for _, v in parts)], axis=0)
        return columns

    def is_category(self, factor: Factor) -> bool:
        return factor.function == "C" or self.levels[factor.column] is not None

    def _bends(self, term: list[Factor]) -> bool:
        return sum(factor.power for factor in term if not self.is_category(factor)) > 1

    def _coded(self, factor: Factor, rows: pd.DataFrame, reduced: bool) -> dict[str, np.ndarray]:
        column = rows[factor.column].array
        if not self.is_category(factor):
            return {factor.label: factor.values(np.asarray(column))}
        if (levels := self.levels[factor.column]) is None:
            levels = self.levels[factor.column] = np.unique(column).tolist()
        if len(levels) > MOST_LEVELS:
            raise InputError(f"{factor.label} has over {MOST_LEVELS} levels. Merge some.")
        mark = "T." * reduced
        return {
            f"{factor.label}[{mark}{spelt(level)}]": np.asarray(column == level)
            for level in levels[reduced:]
        }

    def _factor(self, text: str) -> Factor:
        known = {str(name) for name in self.levels}
        function, name, power = "I", text, 1
        if text not in known and not re.fullmatch(r"[\w. ]+", text):
            call = CALL.fullmatch(text)
            if not call or call[1] not in ("I", "C", *FUNCTIONS):
                raise InputError(
                    f"The formula has {text!r}. A term is a column, C(x), I(x**2), or one of "
                    f"{', '.join(FUNCTIONS)} of a column. Put an odd name in `backticks`."
                )
            function, name, power = call[1], call[2] or call[3], int(call[4] or 1)
        column = find(name, self.levels, f"The formula names {name!r}, which is no column here.")
        if self.levels[column] is not None and function in FUNCTIONS:
            raise InputError(f"The formula has {text!r}, but {name!r} is a category.")
        return Factor(text, column, function, power)


def spelt(level: str | float) -> str:
    return level if isinstance(level, str) else f"{level:.12g}"


def _parse(formula: str) -> list[list[str]]:
    """Return the outcome and then each term, as lists of factors. The intercept has none."""
    from formulaic import Formula  # slow to import. It only parses here, and evaluates nothing.

    example = 'Write a formula such as "y ~ x + site".'
    try:
        parsed = Formula(str(formula))
        terms = [*parsed.lhs, *parsed.rhs]
        factors = [[f.expr for f in t.factors if f.eval_method.value != "literal"] for t in terms]
        single = len(parsed.lhs) == 1 and len(factors[0]) == 1
    except Exception as error:  # Its parser raises its own errors, and Python's.
        cause = "" if isinstance(error, AttributeError) else str(error).partition("\n")[0]
        raise InputError(f"Cannot read the formula {formula!r}. {cause} {example}") from None
    if not single or len(factors) < 2:
        raise InputError(f"{formula!r} needs one outcome, and terms after the ~. {example}")
    return factors
