"""Propose the formulas that a table's exact cells keep, to their rounding.

A sum is a linear relation between columns, and a product of powers is one between logarithms.
Regression finds each relation, and its numbers are the simplest that every row allows.
"""

from collections.abc import Iterator
from fractions import Fraction
from itertools import compress, permutations, product
from typing import NamedTuple

import numpy as np
import pandas as pd

from riskdiff.columns.arithmetic import Expression, quoted
from riskdiff.columns.formulas import LENIENCE, Formula, Variable
from riskdiff.columns.schema import Name

SPARE_ROWS = 20
"""A regression needs so many more rows than columns."""
MOST_FITTED, MOST_PROGRAMMES = 6, 40
"""Of slopes that are no small fractions, and of tries at such slopes. Both bound the time."""
MOST_DATES = 12
SPANS = (
    *("{b} - {a}", "floor({b} - {a})", "ceil({b} - {a})", "floor({b}) - floor({a})"),
    *("floor(years({a}, {b}))", "floor(years(floor({a}), floor({b})))", "year({b}) - year({a})"),
    *("floor(months({a}, {b}))", "floor(({b} - {a}) * 24)", "floor(({b} - {a}) * 1440)"),
    *(f"floor(({{b}} - {{a}}) / {days})" for days in (7, 30, 365, 365.25)),
)
"""The ways in which tables count whole units of time between two dates."""


class Space(NamedTuple):
    """The columns or their logarithms, each with its rounding and its blur, (rows, columns)."""

    logarithmic: bool
    x: np.ndarray
    rounding: np.ndarray
    blur: np.ndarray


class FormulaSearch:
    def __init__(self, rows: pd.DataFrame, variables: list[Variable]) -> None:
        self.variables = [v for v in variables if "`" not in str(v.name)]
        self.named = {str(variable.name): variable for variable in self.variables}
        self.values = {v.name: rows[v.name].to_numpy() for v in self.variables}
        self.programmes = MOST_PROGRAMMES

    def candidates(self) -> Iterator[Formula]:
        """Yield the plainest first. Some may follow from others."""
        if len(self.variables) < 2:
            return
        yield from self._spans()
        spaces, seen = [self._space(False), self._space(True)], set()
        groups = [list(_groups(space.x)) for space in spaces]
        # An exact sum comes first, or a rounded relation between its terms would hide it.
        for exact in (True, False):
            found = []
            for space, columns in zip(spaces, groups, strict=True):
                for relation in (r for group in columns for r in _relations(space, group, exact)):
                    if (key := (space.logarithmic, *relation)) not in seen:
                        seen.add(key)
                        found.append(self._formula(space, relation))
            yield from sorted(filter(None, found), key=lambda f: (not f.is_function, _length(f)))

    def _spans(self) -> Iterator[Formula]:
        dates = [variable for variable in self.variables if variable.unit][:MOST_DATES]
        counts = [v for v in self.variables if v.decimals == 0 and not v.unit]
        days = {str(v.name): v.operand(self.values[v.name]) for v in dates}
        for a, b in permutations(days if counts else (), 2):
            for text in (span.format(a=quoted(a), b=quoted(b)) for span in SPANS):
                span = Expression(text)(days)
                for count in counts:
                    if not (abs(self.values[count.name] - span) > 1e-6).any():
                        yield Formula.of(count, text, self.named)
        for date, count in product(dates, counts):
            yield from self._of_one_date(date, count)

    def _of_one_date(self, date: Variable, count: Variable) -> Iterator[Formula]:
        """Try the date's year, and an age on some one day."""
        days, values = date.operand(self.values[date.name]), self.values[count.name]
        years = 1970 + Expression("years(0, day)")({"day": days})
        if not (abs(values - np.floor(years)) > 0).any():
            yield Formula.of(count, f"year({quoted(date.name)})", self.named)
        birthdays = years + values
        if np.isfinite(birthdays).any() and np.nanmax(birthdays) - np.nanmin(birthdays) < 1:
            row = np.nanargmax(birthdays)  # That day is no earlier than the latest birthday.
            if all(1700 < year < 2200 for year in (years[row], birthdays[row])):
                day = pd.Timestamp(days[row], unit="D") + pd.DateOffset(years=int(values[row]))
                text = f"floor(years({quoted(date.name)}, date('{day:%Y-%m-%d}')))"
                yield Formula.of(count, text, self.named)

    def _space(self, logarithmic: bool) -> Space:
        fields = []
        for variable in self.variables:
            values = self.values[variable.name]
            x, half = variable.operand(values), variable.step(values) / 2
            half = variable.operand(values + half) - x
            if not logarithmic:
                fields.append((x, half, variable.blur * abs(x)))
                continue
            size = np.where((abs(x) > half) & (variable.unit is None), abs(x), np.nan)
            fields.append((np.log(size), -np.log1p(-half / size), variable.blur + 0 * size))
        return Space(logarithmic, *np.moveaxis(np.array(fields), 0, 2))

    def _formula(self, space: Space, columns: list[int]) -> Formula | None:
        """Choose the result, and which inputs were rounded after it was worked out."""
        known = ~np.isnan(space.x[:, columns]).any(axis=1)
        x, rounding, blur = (field[known][:, columns] for field in space[1:])
        slopes, residual, _ = _regress(x, rounding + blur)
        effects = abs(slopes) * rounding
        spread = abs(slopes) @ (rounding + blur).T

        def size(amounts: np.ndarray) -> np.ndarray:
            return np.sqrt(np.mean((amounts.T / spread) ** 2, axis=-1))

        # A total stands alone on its side. Otherwise a table lists a result after its inputs.
        alone = np.array([np.count_nonzero(slopes * slope > 0) == 1 for slope in slopes])
        is_number = np.array([not self.variables[j].unit for j in columns])
        order = np.lexsort((-np.arange(len(columns)), ~alone, ~is_number)).tolist()
        # An even rounding error has 0.58 of its bound as its root mean square.
        noise, each = size(residual), size(effects)
        suffices = noise <= 0.75 * each + size(blur @ abs(slopes))
        finest = suffices & (each <= 1.5 * each[suffices].min(initial=np.inf))
        trials = [(j, list[int]()) for j in order if finest[j]][:1]
        is_total = alone[order[0]] and not space.logarithmic
        last = order[0] if is_total else int(is_number.nonzero()[0].max(initial=0))
        trials.append((last, [j for j in order if j != last and 0 < 0.4 * each[j] < noise]))
        for result, rounded in trials:
            scaled, inputs = -slopes / slopes[result], np.arange(len(columns)) != result
            chosen = np.isin(np.arange(len(columns)), [result, *rounded])
            tolerance = (rounding * chosen + blur) @ abs(scaled) * LENIENCE**0.5
            numbers = self._numbers(x[:, inputs], x[:, result], tolerance, scaled[inputs])
            if numbers is not None:
                names = [self.variables[j].name for j in columns]
                formula = self._written(space, names.pop(result), names, *numbers)
                return formula.with_rounded([self.variables[columns[j]].name for j in rounded])
        return None

    def _numbers(
        self, x: np.ndarray, y: np.ndarray, tolerance: np.ndarray, guess: np.ndarray
    ) -> tuple[np.ndarray, float, float] | None:
        """Return slopes that fit every row, and the range of the constant that they leave."""
        small = [Fraction(slope).limit_denominator(12) for slope in guess]
        trials = [guess.round(), np.array(small, dtype=float), np.full_like(guess, 1 / len(guess))]
        while trials:
            slopes = trials.pop(0)
            rest, slack = y - x @ slopes, tolerance + 1e-15 * abs(x) @ abs(slopes)
            if slopes.all() and (low := (rest - slack).max()) <= (high := (rest + slack).min()):
                return slopes, low, high
            if not trials and guess is not slopes and len(guess) <= MOST_FITTED and self.programmes:
                self.programmes -= 1
                if (fitted := _simplest_slopes(x, y, tolerance / LENIENCE**0.25, guess)) is None:
                    return None
                trials, guess = [fitted], fitted
        return None

    def _written(
        self,
        space: Space,
        result: Name,
        inputs: list[Name],
        slopes: np.ndarray,
        low: float,
        high: float,
    ) -> Formula:
        terms = [(quoted(name), slope) for name, slope in zip(inputs, slopes, strict=True)]
        terms.sort(key=lambda term: term[1] < 0)
        if space.logarithmic:
            signs = [np.sign(self.values[name]) for name in (result, *inputs)]
            powers = (sign ** abs(round(p)) for sign, p in zip(signs, (1, *slopes), strict=True))
            sign = -1 if np.nansum(np.prod([*powers], axis=0)) < 0 else 1
            text = _product(sign * _simplest(*np.exp([low, high])), terms)
        else:
            text = _sum(_simplest(low, high), terms)
        return Formula.of(self.named[str(result)], text, self.named)


def _groups(x: np.ndarray) -> Iterator[list[int]]:
    """Yield sets of columns that enough rows have together: all, or else each one's neighbours."""
    known = ~np.isnan(x)
    columns = np.flatnonzero(known.sum(axis=0) >= 2 + SPARE_ROWS)
    if known[:, columns].all(axis=1).sum() >= 2 * len(columns) + 2 * SPARE_ROWS or known.all():
        yield columns[: max(0, len(x) - SPARE_ROWS)].tolist()
        return
    likeness = abs(pd.DataFrame(x[:, columns]).corr(min_periods=SPARE_ROWS).fillna(0).to_numpy())
    groups = set()
    for i, like in enumerate(likeness):
        # Related columns are correlated, or stand side by side.
        for order in (np.argsort(-like), np.argsort(abs(np.arange(len(like)) - i), kind="stable")):
            together = np.logical_and.accumulate(known[:, columns[order]], axis=1).sum(axis=0)
            groups.add(tuple(sorted(order[together > np.arange(len(order)) + SPARE_ROWS])))
    for group in sorted(groups):
        yield columns[list(group)].tolist()


def _relations(space: Space, group: list[int], exact: bool) -> Iterator[list[int]]:
    """Regress each column on those before it, and yield the columns of each close fit."""
    known = ~np.isnan(space.x[:, group]).any(axis=1)
    x, rounding, blur = (field[known][:, group] for field in space[1:])
    if len(group) < 2:
        return
    doubt, varied = blur if exact else rounding + blur, np.ptp(x, axis=0) > 0
    spread = np.where(varied, x.std(axis=0), 1)
    standard, sizes = (x - x.mean(axis=0)) / spread, np.sqrt((doubt**2).mean(axis=0)) / spread
    gram, free = standard.T @ standard, list[int]()
    for j in np.flatnonzero(varied).tolist():
        slopes = np.linalg.solve(gram[np.ix_(free, free)], gram[free, j])
        noise = (standard[:, j] - standard[:, free] @ slopes).std()
        if noise > min(0.25, 1e-9 + sizes[j] + abs(slopes) @ sizes[free]):
            free += [j] * bool(noise > 1e-6)
            continue
        terms = [*free, j]
        for _ in range(3):  # A term counts if it explains more than the rounding of the others.
            t = _regress(x[:, terms], (rounding + blur)[:, terms])[2]
            terms = [*compress(terms, t**2 > 16 + 0.1 * len(x)), j]
            if len(terms) < 2:
                break
        else:
            yield [group[k] for k in terms]


def _regress(x: np.ndarray, doubt: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fit the last column. Return the slopes with its own of −1, the residuals, and the slopes' t.

    Rows count less where rounding is coarser, as it is for small values in logarithms.
    """
    spread = x.std(axis=0).clip(min=1e-300)
    standard, weights = (x - x.mean(axis=0)) / spread, np.ones(len(x))
    design = np.column_stack([standard[:, :-1], np.ones(len(x))])
    for _ in range(2):
        inverse = np.linalg.pinv(design * weights[:, None])
        fitted = inverse @ (standard[:, -1] * weights)
        residual, slopes = standard[:, -1] - design @ fitted, np.append(fitted[:-1], -1)
        noise = max(np.sqrt(np.mean((residual * weights) ** 2)), 1e-9)
        bound = doubt @ abs(slopes / spread)
        weights = 1 / (1 + bound / max(np.median(bound), 1e-300))
    t = fitted / (noise * np.linalg.norm(inverse, axis=1).clip(min=1e-300))
    return slopes * spread[-1] / spread, residual * spread[-1], t[:-1]


def _simplest_slopes(
    x: np.ndarray, y: np.ndarray, tolerance: np.ndarray, guess: np.ndarray
) -> np.ndarray | None:
    """Give each slope in turn the simplest value in the range that the rows leave it."""
    from scipy.optimize import linprog  # slow to import, and most tables have no use for it

    rest = y - x @ guess
    tolerance = tolerance.clip(min=1e-3 * np.median(tolerance))
    design = np.column_stack([x - x.mean(axis=0), np.ones(len(x))]) / tolerance[:, None]
    unit, rest = 1 / abs(design).max(axis=0), (rest - np.median(rest)) / tolerance
    sides, limits = np.vstack([design, -design]) * unit, np.append(1 + rest, 1 - rest)
    bounds: list[tuple[float | None, float | None]] = [(None, None)] * len(unit)
    slopes = guess.copy()
    for j, axis in enumerate(np.eye(len(unit))[:-1]):
        ends = [linprog(side * axis, sides, limits, bounds=bounds) for side in (1, -1)]
        if not all(end.success for end in ends):
            return None
        slopes[j] = _simplest(*(guess[j] + unit[j] * end.x[j] for end in ends))
        bounds[j] = ((slopes[j] - guess[j]) / unit[j],) * 2
    return slopes


def _simplest(low: float, high: float) -> float:
    """Return the number in a range that is written with the fewest digits, or as one over such."""
    if low <= 0 <= high:
        return 0.0
    middle = (low + high) / 2
    for digits in range(1, 16):
        direct, inverse = (float(f"{number:.{digits}g}") for number in (middle, 1 / middle))
        small = float(Fraction(middle).limit_denominator(12)) if digits == 2 else direct
        for number in (direct, small, 1 / inverse):
            if low <= number <= high:
                return number
    return middle


def _number(number: float) -> str:
    """Write a positive number, as a quotient if that is shorter."""
    small = Fraction(number).limit_denominator(12)
    forms = [f"{number:.15g}", f"1 / {1 / number:.15g}", f"{small.numerator} / {small.denominator}"]
    return min(forms[: 2 + (float(small) == number)], key=len)


def _times(factor: float, text: str) -> str:
    number = _number(factor)
    if number.startswith("1 / "):
        return f"{text} / {number[4:]}"
    return text if number == "1" else f"{number} * {text}"


def _sum(constant: float, terms: list[tuple[str, float]]) -> str:
    sizes = {abs(slope) for _, slope in terms}
    if len(terms) > 1 and len(sizes) == 1 and sizes != {1} and not constant:
        return _times(
            sizes.pop(), f"({_sum(0, [(name, np.sign(slope)) for name, slope in terms])})"
        )
    parts = [(slope, _times(abs(slope), name)) for name, slope in terms]
    if constant:
        parts.insert(len(parts) * (terms[0][1] > 0), (constant, _number(abs(constant))))
    text = " ".join(f"{'-' if sign < 0 else '+'} {part}" for sign, part in parts)
    return text[2:] if text[0] == "+" else f"-{text[2:]}"


def _product(factor: float, terms: list[tuple[str, float]]) -> str:
    def power(name: str, exponent: float) -> str:
        number = _number(abs(exponent))
        return name if number == "1" else f"{name} ** {f'({number})' if '/' in number else number}"

    above = " * ".join(power(*term) for term in terms if term[1] > 0)
    below = "".join(f" / {power(*term)}" for term in terms if term[1] < 0)
    text = _times(abs(factor), above + below) if above else _number(abs(factor)) + below
    return "-" * (factor < 0) + text


def _length(formula: Formula) -> int:
    """Count the terms and the digits, whatever the columns are called."""
    return len(formula.text) - sum(len(quoted(v.name)) - 1 for v in formula.inputs)
