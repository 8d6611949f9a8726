"""Find the rules that a table's exact cells never break, and that chance would have broken.

The exact cells may be few, or unlike the rest. So the noisy cells can refute a rule.
"""

from collections.abc import Iterator
from itertools import permutations

import numpy as np
import pandas as pd

from riskdiff.columns.categories import CategoryCoder
from riskdiff.columns.column_codec import Coder
from riskdiff.columns.measures import DateCoder, NumberCoder
from riskdiff.columns.refutation import refutes
from riskdiff.columns.rules import Fixed, Order, Rule, Scaled, Step, Sum, Weekdays, weekday
from riskdiff.columns.schema import Name
from riskdiff.columns.sizes import MAX_LEVELS
from riskdiff.columns.stated_errors import Measurements
from riskdiff.observation.noise import Gaussian, Noise

MAX_COLUMNS = 200
"""Rules between columns are looked for among the first so many."""
SCREENED_ROWS = 2000
"""A candidate is first tried on so many rows, and then on all."""
NO_CHANCE = 20
"""Independent columns would have broken a rule in at least so many rows."""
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
        self.screen = self.table[varied[:MAX_COLUMNS]].head(SCREENED_ROWS)
        self.related = [name for name in self.screen if name in self.numbers]

    def rules(self) -> list[Rule]:
        fixed, sums = list(self._fixed()), list(self._sums())
        functions = {frozenset(rule.columns) for rule in fixed}
        sums = [rule for rule in sums if frozenset(rule.columns) not in functions]
        related: list[Rule] = [*fixed, *sums]
        steps = [rule for rule in self._steps() if self.holds(rule)]
        return [*steps, *related, *self._orders(related), *self._scaled(fixed)]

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

    def sum(self, total: Name, plus: list[Name], minus: list[Name], constant: float) -> Sum:
        scales = [self.coders[name].scale for name in (total, *plus, *minus)]  # type: ignore[union-attr]
        digits = 6 - int(np.log10(max(max(s.high, -s.low, 1e-300) for s in scales)))
        decimals = max(digits if scale.decimals is None else scale.decimals for scale in scales)
        return Sum(total, plus, minus, round(constant, decimals) + 0.0, decimals)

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

    def _sums(self) -> Iterator[Sum]:
        """Regress each column on those before it, and keep any exact fit whose slopes are ±1."""
        names = list(self.related)
        known = self.table[names].notna()
        while names and known[names].all(axis=1).sum() < len(names) + NO_CHANCE:
            names.remove(known[names].sum().idxmin())
        rows = self.table[names].dropna().head(SCREENED_ROWS)
        centred, free = rows - rows.mean(), list[Name]()
        standard = centred / centred.std()
        for name in (n for n in names if (rows[n] != rows[n].median()).sum() >= NO_CHANCE / 2):
            slopes = np.linalg.lstsq(standard[free], standard[name])[0]
            if abs(standard[name] - standard[free] @ slopes).max() > 1e-4:
                free.append(name)
                continue
            signs = (slopes * centred[name].std() / centred[free].std()).round()
            plus, minus = (signs.index[signs == sign].tolist() for sign in (1, -1))
            total = name
            if len(plus) == 1 and minus:  # c = t − a − b reads better as t = a + b + c.
                total, plus, minus = plus[0], [*minus, name], []
            constant = (rows[total] - rows[plus].sum(axis=1) + rows[minus].sum(axis=1)).median()
            if self.holds(rule := self.sum(total, plus, minus, float(constant))):
                yield rule

    def _orders(self, related: list[Rule]) -> Iterator[Order]:
        rows, found = self.screen[self.related].to_numpy(), {}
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
            if not implied and not any({first, second} <= set(rule.columns) for rule in related):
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


def _circular(sources: dict[Name, Name], column: Name, by: Name) -> bool:
    while by in sources:
        by = sources[by]
    return by == column
