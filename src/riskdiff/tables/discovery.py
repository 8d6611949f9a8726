"""Find the rules that a table's exact cells never break, and that chance would have broken.

The exact cells may be few, or unlike the rest. So the noisy cells can refute a rule.
"""

from collections.abc import Iterator
from itertools import permutations

import numpy as np
import pandas as pd

from riskdiff.columns.categories import CategoryCoder
from riskdiff.columns.column_codec import Coder
from riskdiff.columns.formulas import Formula, Variable
from riskdiff.columns.measures import DateCoder, NumberCoder
from riskdiff.columns.projection import linked
from riskdiff.columns.refutation import refutes
from riskdiff.columns.rules import (
    NO_CHANCE,
    Fixed,
    Order,
    Rule,
    Scaled,
    Step,
    TimeOfDay,
    Values,
    Weekdays,
    weekday,
)
from riskdiff.columns.schema import Name
from riskdiff.columns.sizes import MAX_LEVELS
from riskdiff.columns.stated_errors import Measurements
from riskdiff.observation.noise import Gaussian, Noise
from riskdiff.tables.formula_search import FormulaSearch
from riskdiff.tables.skip_logic import gates

MAX_COLUMNS = 200
"""Rules between columns are looked for among the first so many."""
SCREENED_ROWS = 2000
"""A candidate is first tried on so many rows, and then on all."""
LEAST_DAYS = 3
"""Within fewer, a timestamp's own scale shows its time of day."""
MAX_BANDS = 32
OWN_SCALE = 0.2
"""A number takes its category's scale if its spread within a level is under this share."""


class Discovery:
    def __init__(
        self, readings: Measurements, coders: dict[Name, Coder], noise: Noise | None = None
    ) -> None:
        self.readings, self.coders, self.noise = readings, coders, noise or Gaussian()
        exact = {name: np.where(risks == 0, v, np.nan) for name, (v, risks) in readings.items()}
        # A row that is repeated is no further evidence.
        self.table = pd.DataFrame(exact).drop_duplicates().sample(frac=1, random_state=0)
        squares_fit = self.table.abs().max().between(1e-100, 1e100)
        varied = self.table.columns[(self.table.max() > self.table.min()) & squares_fit]
        self.numbers = {n: c for n in varied if isinstance(c := coders[n], NumberCoder)}
        varied = varied[[not coders[name].column.period for name in varied]]
        self.screen = self.table[varied[:MAX_COLUMNS]].head(SCREENED_ROWS)
        self.related = [name for name in self.screen if name in self.numbers]

    def rules(self) -> list[Rule]:
        formulas = self._formulas()
        # A formula also covers values that were not seen.
        pairs = [set(formula.columns) for formula in formulas]
        fixed = [rule for rule in self._fixed() if set(rule.columns) not in pairs]
        single = [rule for rule in (*self._times_of_day(), *self._steps()) if self.holds(rule)]
        related = [*fixed, *formulas, *self._orders(fixed, formulas), *self._scaled(fixed)]
        return [*gates(self.readings, self.coders), *single, *related]

    def holds(self, rule: Rule) -> bool:
        """Tell whether no exact row breaks it, and noise explains the noisy rows that do."""
        if rule.broken({name: self.table[name].to_numpy() for name in rule.columns}).any():
            return False
        values, risks, is_order = {}, {}, isinstance(rule, Order)
        for name in rule.columns:
            (read, risk), side = self.readings[name], self.readings.sides(name)
            # A limit tells only against an order, and only from the side on which it breaks it.
            telling = is_order * (-1 if name == rule.columns[0] else 1)
            values[name] = np.where((side == 0) | (side == telling), read, np.nan)
            risks[name] = risk / getattr(self.coders[name], "risk_unit", 1)
        return not refutes(*rule.excess(values, risks), self.noise, sides=1 if is_order else 2)

    def variable(self, name: Name) -> Variable:
        return Variable.of(self.coders[name], self.table[name].to_numpy())

    def least_rounded(self, formula: Formula) -> Formula:
        """Take as few of a stated formula's inputs for rounded as lets it hold."""
        numbers = [variable.name for variable in formula.inputs if not variable.levels]
        fractions = [name for name in numbers if self.coders[name].column.kind == "real"]
        trials = (formula.with_rounded(names) for names in ([], fractions, numbers))
        return next(filter(self.holds, trials), formula)

    def time_of_day(self, name: Name) -> TimeOfDay:
        day = round(1 / self.coders[name].risk_unit)  # type: ignore[union-attr]
        times = (self.table[name].dropna() % day).to_numpy()
        usual = np.quantile(times, 0.5, method="nearest")
        return TimeOfDay(name, day, float(usual), any(d > 0 for d in self._delays(name)))

    def function(self, column: Name, by: Name, banded: bool = False) -> Fixed:
        """Give each value of `by` its commonest result."""
        pairs = self.table[[by, column]].value_counts().index.to_frame(index=False)
        source, result = pairs.drop_duplicates(by).sort_values(by).to_numpy().T
        new = np.append(True, np.diff(result) != 0) if banded else np.ones(len(source), dtype=bool)
        bands = source[new], source[np.roll(new, -1)], result[new]
        return Fixed(column, by, *(field.tolist() for field in bands))

    def _steps(self) -> Iterator[Rule]:
        for name, coder in self.numbers.items():
            distinct, step = self.table[name].dropna().unique(), coder.scale.step
            if coder.grid or not step or len(distinct) < 12 or abs(distinct).max() > 1e15 * step:
                continue
            counts = np.round(distinct / step).astype(np.int64)
            if (common := int(np.gcd.reduce(counts - counts[0]))) > 1:
                size, offset = coder.scale.round(step * np.array([common, counts[0] % common]))
                yield Step(name, float(size), float(offset), step)
            if isinstance(coder, DateCoder) and coder.risk_unit <= 1:
                day = round(1 / coder.risk_unit)
                days = np.unique(weekday(distinct, day)).astype(int)
                if len(np.unique(distinct // day)) >= 2 * NO_CHANCE and 1 < len(days) < 7:
                    yield Weekdays(name, days.tolist(), day)

    def _fixed(self) -> Iterator[Fixed]:
        sources: dict[Name, Name] = {}
        # Of two columns that fix each other, a category is the source.
        for by in sorted(self.screen, key=lambda name: name in self.numbers):
            ordered = self.screen.dropna(subset=by).sort_values(by)
            changes = ordered.diff().abs() > 0
            # A measurement that happens to repeat would fix its whole row, and samples be copies.
            coder = self.coders[by]
            listed = isinstance(coder, CategoryCoder | DateCoder) or coder.grid is not None
            plausible = ~changes[~changes[by]].any() & (listed | (changes.sum() < MAX_BANDS))
            for column in ordered.columns[plausible]:
                if column != by and column not in sources and sources.get(by) != column:
                    rule = self._function_if_sure(column, by, listed)
                    if rule and not _circular(sources, column, by):
                        sources[column] = by
                        yield rule

    def _function_if_sure(self, column: Name, by: Name, listed: bool) -> Fixed | None:
        pairs = self.table[[by, column]].dropna()
        differ = 1 - pairs[column].value_counts(normalize=True).pow(2).sum()
        if len(pairs) * differ < NO_CHANCE:
            return None
        for banded in [True] * (by in self.numbers) + [False] * listed:
            rule = self.function(column, by, banded)
            bands = len(rule.results)
            simple = bands == len(set(rule.results)) <= MAX_BANDS if banded else bands <= MAX_LEVELS
            sure = 3 * bands <= len(pairs) and (len(pairs) - bands) * differ >= NO_CHANCE
            if simple and sure and self.holds(rule):
                return rule
        return None

    def _times_of_day(self) -> Iterator[TimeOfDay]:
        for name, coder in self.numbers.items():
            if isinstance(coder, DateCoder) and coder.risk_unit < 1 and not coder.grid:
                days = self.table[name].dropna() * coder.risk_unit
                follows = any(delay < 0 for delay in self._delays(name))
                if len(days) >= NO_CHANCE and np.ptp(days) > LEAST_DAYS and not follows:
                    yield self.time_of_day(name)

    def _delays(self, name: Name) -> Iterator[float]:
        """Yield how long after this timestamp each other comes, if within a day, and in order."""
        unit = self.coders[name].risk_unit  # type: ignore[union-attr]
        for other in self.numbers:
            if other != name and self._comparable(name, other):
                delays = (self.table[other] - self.table[name]).dropna() * unit
                if len(delays) and delays.min() * delays.max() >= 0 and abs(delays.median()) < 1:
                    yield delays.mean()

    def _formulas(self) -> list[Formula]:
        """Keep each candidate that holds, is no chance, and adds to the others."""
        rows, found = self.screen[self.related], list[Formula]()
        values = {name: rows[name].to_numpy() for name in rows}
        candidates = list(FormulaSearch(rows, [*map(self.variable, self.related)]).candidates())
        while candidates:
            # Of two that say the same, that reads better which has a result of its own.
            results = {formula.result.name for formula in found}
            candidates.remove(formula := min(candidates, key=lambda f: f.result.name in results))
            known = rows[list(formula.columns)].dropna()
            repeats = any(set(formula.columns) == set(other.columns) for other in found)
            if repeats or _follows(formula, found, values):
                continue
            own = {name: known[name].to_numpy() for name in known}
            by_chance = [formula.broken(own | {n: np.roll(v, 1)}).sum() for n, v in own.items()]
            # Rounding alone would tie coarse columns that are merely alike.
            least = max(NO_CHANCE, 0.7 * len(known) * (not formula.is_function))
            if max(by_chance) >= least and min(by_chance) >= NO_CHANCE / 2 and self.holds(formula):
                found.append(formula)
        return found

    def _orders(self, fixed: list[Fixed], formulas: list[Formula]) -> Iterator[Order]:
        rows, found = self.screen[self.related].to_numpy(), {}
        dates = [name for name, coder in self.numbers.items() if isinstance(coder, DateCoder)]
        for (i, first), (j, second) in permutations(enumerate(self.related), 2):
            a, b = rows[:, i], rows[:, j]
            if (a > b).any() or not self._comparable(first, second):
                continue
            both = ~np.isnan(a + b)
            by_chance = np.count_nonzero(a[both] > np.roll(b[both], 1))
            if by_chance >= max(NO_CHANCE, 0.05 * both.sum()) and self._enough(first, second):
                step = min(self.numbers[name].scale.step for name in (first, second))
                alike = self.numbers[first].scale.step == self.numbers[second].scale.step
                margin = (
                    step if alike and not (self.table[first] == self.table[second]).any() else 0
                )
                if self.holds(rule := Order(first, second, margin)):
                    found[first, second] = rule
        for first, second in sorted(found, key=lambda pair: self.table[pair[1]].mean()):
            implied = any((first, n) in found and (n, second) in found for n in self.related)
            # A formula keeps such an order by the sign of its other terms.
            implied |= any(
                {first, second} <= set(rule.columns)
                and (rule.columns[0] in (first, second) or first in dates)
                for rule in (*fixed, *formulas)
            )
            if not implied:
                yield found[first, second]

    def _enough(self, *names: Name) -> bool:
        """An order that n exact rows keep may fail in 3/n of all N. That must be under 1/√N."""
        seen = np.all([~np.isnan(self.readings[name][0]) for name in names], axis=0)
        exact = np.all([seen, *(self.readings[name][1] == 0 for name in names)], axis=0)
        return bool(exact.sum() >= 3 * seen.sum() ** 0.5)

    def _comparable(self, *names: Name) -> bool:
        return len({getattr(self.coders[name], "unit", None) for name in names}) == 1

    def _scaled(self, fixed: list[Fixed]) -> Iterator[Scaled]:
        categories = [name for name in self.screen if name not in self.numbers]
        for name in self.related:
            coder = self.numbers[name]
            if coder.grid or any(rule.column == name for rule in fixed):
                continue
            values = self.screen[name].mask(coder.is_atom(self.screen[name].to_numpy()))
            shares = {}
            for by in categories:
                levels = values.groupby(self.screen[by])
                if values.count() >= 10 * levels.ngroups:
                    within = levels.transform("std").clip(lower=1e-3 * values.std())
                    shares[by] = np.exp(np.log(within).mean()) / values.std()
            if best := [
                by for by in sorted(shares, key=shares.__getitem__) if shares[by] < OWN_SCALE
            ]:
                yield Scaled(name, best[0])


def _follows(formula: Formula, others: list[Formula], values: Values) -> bool:
    """Tell whether its gradient is a combination of the others', in rows that have them all."""
    group = next(group for group in linked([*others, formula]) if formula in group)
    group.sort(key=lambda other: other == formula)
    names = list({name: None for other in group for name in other.columns})
    complete = np.flatnonzero(
        np.all([~np.isnan(other.residual(values)) for other in group], axis=0)
    )
    if len(group) == 1 or not len(complete := complete[:9]):
        return False
    some = {name: values[name][complete] for name in names}
    shifts = {name: np.full(len(complete), 1e-5 * np.nanstd(values[name])) for name in names}
    slopes = np.zeros((len(group), len(names), len(complete)))
    for slope, other in zip(slopes, group, strict=True):
        slope[[names.index(name) for name in other.columns]] = other.effects(some, shifts)
    slopes /= np.linalg.norm(slopes, axis=1, keepdims=True).clip(min=1e-300)
    left = [
        row[:, -1] - row[:, :-1] @ np.linalg.lstsq(row[:, :-1], row[:, -1])[0] for row in slopes.T
    ]
    return bool(np.median(np.linalg.norm(left, axis=1)) < 0.01)


def _circular(sources: dict[Name, Name], column: Name, by: Name) -> bool:
    while by in sources:
        by = sources[by]
    return by == column
