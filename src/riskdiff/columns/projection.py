"""Move rows onto their formulas, whichever of the cells are free.

Each formula is one more observation. Gauss-Newton takes the shortest way to them all, in units of
each cell's freedom. The cells are then rounded one at a time, and those left make up for it. A
row that rounding takes off a formula tries again from nearby.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch

from riskdiff.columns.formulas import Formula
from riskdiff.columns.measures import NumberCoder
from riskdiff.columns.rules import Rooms, Rule, Values, uniform
from riskdiff.columns.schema import Name

RESULT, LISTED, MEASURED = 30.0, 1e-2, 1e-3
"""Factors on a cell's freedom. A result moves before its inputs, a gap before one that holds an
atom or a listed value, and any gap before a measurement."""
UNSEEN = 1e100
"""A cell in more doubt is a gap."""
ITERATIONS = 30
MOST_CELLS = 1_000_000


class Attempt(NamedTuple):
    copies: int
    reach: float
    """How far each copy starts from the row, in steps."""
    coarse: bool = True
    """Whether a cell keeps to its listed values or its lattice, or only to its decimals."""
    rounds_last: bool = True


ATTEMPTS = (
    *(Attempt(1, 0), Attempt(6, 0), Attempt(24, 1.5), Attempt(96, 6), Attempt(256, 30)),
    *(Attempt(8, 0, coarse=False), Attempt(2, 0, coarse=False, rounds_last=False)),
)


def linked(formulas: Sequence[Formula]) -> Iterator[list[Formula]]:
    """Yield the groups of formulas that share columns, each formula after those of its inputs."""
    groups: list[set[Name]] = []
    for formula in formulas:
        apart = [group for group in groups if group.isdisjoint(formula.columns)]
        groups = [*apart, set(formula.columns).union(*(g for g in groups if g not in apart))]
    depths: dict[Name, int] = {}
    for formula in len(formulas) * [*formulas]:
        depths[formula.result.name] = 1 + max(depths.get(v.name, 0) for v in formula.inputs)
    ordered = sorted(formulas, key=lambda formula: depths[formula.result.name])
    for group in groups:
        yield [formula for formula in ordered if formula.result.name in group]


class Projection:
    """Arrays over the formulas' numbers are (rows, columns)."""

    def __init__(self, formulas: list[Formula], rooms: Rooms, others: Sequence[Rule] = ()) -> None:
        """The `others` are rules that a move must not break."""
        self.formulas, self.rooms = formulas, rooms
        self.variables = {v.name: v for f in formulas for v in f.variables if not v.levels}
        self.names = list(self.variables)
        self.coders = [c for n in self.names if isinstance(c := rooms[n].coder, NumberCoder)]
        self.others = [rule for rule in others if self.variables.keys() & rule.columns]
        self.doubt, self.low, self.high = (
            np.stack([getattr(rooms[name], field) for name in self.names], axis=1)
            for field in ("doubt", "low", "high")
        )
        self.uses = np.array([[name in f.columns for name in self.names] for f in formulas])

    def draws(self, values: Values) -> None:
        """Make complete rows keep the formulas, each cell as precise as its column."""
        rows = np.flatnonzero(self._missed(values, self.doubt > 0).any(axis=1))
        drawn = _take(values, slice(None))
        for number, attempt in enumerate(ATTEMPTS):
            if not len(rows):
                break
            copies = min(attempt.copies, MOST_CELLS // (len(rows) * len(values)) + 1)
            each = np.tile(rows, copies)
            moved = self._attempt(start := _take(drawn, each), each, attempt)
            kept = self._kept(start, moved, each).reshape(copies, -1)
            # A row that nothing mends stays as near as the first attempt took it.
            stands = kept.any(axis=0) | (number == 0)
            chosen = kept.argmax(axis=0) * len(rows) + np.arange(len(rows))
            self._put(values, rows[stands], _take(moved, chosen[stands]))
            rows = rows[~kept.any(axis=0)]

    def estimates(self, values: Values) -> None:
        """Make means keep the formulas. Only dates are rounded."""
        everything = np.arange(len(self.doubt))
        rows = np.flatnonzero(self._missed(values, self.doubt > 0).any(axis=1))
        dates = np.array([bool(variable.unit) for variable in self.variables.values()])
        if len(rows):
            moved = self._solve(_take(values, rows), rows, rounds=dates & (self.doubt[rows] > 0))
            self._put(values, rows, moved)
        self._forward(values, everything, rounded=False)

    def determine(self, values: Values) -> None:
        """Make exact each cell that is alone in doubt, if one value only fits the one formula."""
        (formula,), doubts = self.formulas, [self.rooms[n].doubt for n in self.formulas[0].columns]
        alone = np.count_nonzero(doubts, axis=0) == 1
        for j, (name, coder) in enumerate(zip(self.names, self.coders, strict=True)):
            if not len(rows := np.flatnonzero(alone & (self.doubt[:, j] > 0))):
                continue
            # A formula may have two roots, which a start from each side of the column finds.
            ends = coder.scale.encode(np.array([coder.scale.low, coder.scale.high]))
            starts = coder.scale.invert(0.9 * ends + 0.1 * ends[::-1])
            known = _take(values, rows)
            solved, other = (
                self._solve(known | {name: np.full(len(rows), start)}, rows)[name]
                for start in starts
            )
            step = np.fmax(self.variables[name].step(solved), 1e-9 * abs(solved))
            sure = abs(solved - other) <= step / 2
            sure &= np.isfinite(formula.residual(known | {name: solved}))
            for side in (-1, 0, 1):
                sure &= formula.missed(known | {name: solved + side * step}) == bool(side)
            values[name] = values[name].copy()
            values[name][rows[sure]], self.rooms[name].doubt[rows[sure]] = solved[sure], 0

    def _attempt(self, start: Values, rows: np.ndarray, attempt: Attempt) -> Values:
        values, free = dict(start), self.doubt[rows] > 0
        if attempt.reach:
            shift = attempt.reach * torch.randn(free.shape, dtype=torch.float64).numpy()
            values = self._with(
                values, self._matrix(values) + free * shift * self._lattice(start, True)[0]
            )
        return self._solve(values, rows, attempt=attempt)

    def _solve(
        self,
        values: Values,
        rows: np.ndarray,
        rounds: np.ndarray | bool = True,
        attempt: Attempt | None = None,
    ) -> Values:
        """Only an `attempt` is random."""
        given, free = self._matrix(values), self.doubt[rows] > 0
        x = np.where(free, given.clip(self.low[rows], self.high[rows]), given)
        slopes = self._slopes(values := self._with(values, x))
        coarse = bool(attempt and attempt.coarse)
        step, offset, listed = self._lattice(values, coarse)
        freedom = self._freedom(x, rows, slopes, listed)
        aims = self._aims(values, slopes, freedom) if attempt else np.zeros(slopes.shape[:2])
        with np.errstate(divide="ignore", invalid="ignore"):
            turns = np.argsort(np.where(freedom > 0, -freedom / step, 1), axis=1)
        # The cell that is free over the most steps goes last, and takes what rounding leaves.
        for turn in reversed(range(np.count_nonzero(freedom, axis=1).max(initial=0))):
            self._descend(values, x, rows, aims, slopes, freedom)
            now = (turns[:, turn, None] == np.arange(len(self.names))) & (freedom > 0)
            for j in np.flatnonzero(now.any(axis=0)).tolist():
                at = np.flatnonzero((now & rounds)[:, j])
                if not (turn or attempt is None or attempt.rounds_last or self._is_whole(j)):
                    continue
                x[at, j] = self._rounded(j, x[at, j], rows[at], step[at, j], offset[at, j], coarse)
            freedom[now] = 0
        values = self._with(values, x)
        self._forward(values, rows, rounded=rounds is True)
        return values

    def _descend(
        self,
        values: Values,
        x: np.ndarray,
        rows: np.ndarray,
        aims: np.ndarray,
        slopes: np.ndarray,
        freedom: np.ndarray,
    ) -> None:
        """Change `x` in place until each residual that a free cell can change is at its aim."""
        steps = np.stack([f.result.step(values[f.result.name]) for f in self.formulas], axis=1)
        at = np.arange(len(x))
        for iteration in range(ITERATIONS):
            here = self._with(_take(values, at), x[at])
            residuals = np.stack([f.residual(here, smooth=True) for f in self.formulas], axis=1)
            errors, reach = np.nan_to_num(residuals - aims[at]), slopes[at] * freedom[at, None]
            near = 0.01 * steps[at] + 1e-14 * abs(slopes[at] * x[at, None]).sum(axis=2)
            going = ((abs(errors) > near) & reach.any(axis=2)).any(axis=1)
            if not len(at := at[going]):
                return
            if iteration:
                slopes[at] = self._slopes(_take(here, going))
            reach = slopes[at] * freedom[at, None]
            size = np.linalg.norm(reach, axis=2).clip(min=1e-150)
            reach, errors = reach / size[..., None], errors[going] / size * (size > 1e-150)
            # Where formulas disagree, that with the coarser result gives way.
            ridge = 1e-10 + (0.01 * steps[at] / size).clip(max=1e-2) ** 2
            system = reach @ reach.swapaxes(1, 2) + ridge[..., None] * np.eye(len(self.formulas))
            move = -freedom[at] * (reach * np.linalg.solve(system, errors[..., None])).sum(axis=1)
            # A bound such as zero may be a pole, so it is neared by degrees, as others take over.
            room = [0.9 * (end[rows[at]] - x[at]) for end in (self.low, self.high)]
            allowed = np.where(move == 0, 0, move.clip(*room))
            x[at] += allowed
            freedom[at] *= np.where(allowed == move, 1, 0.1)

    def _forward(self, values: Values, rows: np.ndarray, rounded: bool) -> None:
        """Work out each free result that is off. Of estimates, any is off that is not exact."""
        for formula in self.formulas:
            result, j = formula.result, self.names.index(formula.result.name)
            value, residual = values[result.name], formula.residual(values)
            off = formula.missed(values) if rounded or not formula.is_function else residual != 0
            worked = -formula.residual(values | {result.name: np.zeros_like(value)})
            worked = result.round(worked) if rounded or result.unit else _tidy(worked)
            fits = (self.low[rows, j] <= worked) & (worked <= self.high[rows, j])
            values[result.name] = np.where(off & fits & (self.doubt[rows, j] > 0), worked, value)

    def _freedom(
        self, x: np.ndarray, rows: np.ndarray, slopes: np.ndarray, listed: np.ndarray
    ) -> np.ndarray:
        doubt, spread = self.doubt[rows], self._spread(x)
        freedom = np.where(doubt > UNSEEN, spread, MEASURED * np.minimum(doubt, spread))
        freedom *= np.where(listed, LISTED, 1)
        effects = abs(slopes) * freedom[:, None]
        for formula, effect in zip(self.formulas, effects.swapaxes(0, 1), strict=True):
            # A small difference of large inputs, such as a stay, is drawn better than they are.
            j = self.names.index(formula.result.name)
            leads = (doubt[:, j] > UNSEEN) & (3 * effect[:, j] >= effect.max(axis=1))
            freedom[leads, j] *= RESULT
        return freedom

    def _aims(self, values: Values, slopes: np.ndarray, freedom: np.ndarray) -> np.ndarray:
        """Draw what rounding adds to each formula. The cell that moves most adds its own."""
        aims = []
        for formula, slope in zip(self.formulas, slopes.swapaxes(0, 1), strict=True):
            steps = np.zeros_like(slope)
            for variable in (v for v in formula.variables if v.rounded):
                steps[:, self.names.index(variable.name)] = variable.step(values[variable.name])
            steps[np.arange(len(steps)), abs(slope * freedom).argmax(axis=1)] = 0
            drawn = (slope * steps * (uniform(*steps.shape) - 0.5)).sum(axis=1)
            aims.append(np.where(formula.missed(values), drawn, formula.residual(values, True)))
        return np.stack(aims, axis=1)

    def _slopes(self, values: Values) -> np.ndarray:
        """Return (rows, formulas, columns)."""
        x = self._matrix(values)
        shifts = 1e-6 * self._spread(x) + 1e-9 * abs(x)
        by_name = dict(zip(self.names, shifts.T, strict=True))
        slopes = np.zeros((len(x), *self.uses.shape))
        for i, formula in enumerate(self.formulas):
            for name, effect in zip(formula.columns, formula.effects(values, by_name), strict=True):
                if name in by_name:
                    slopes[:, i, self.names.index(name)] = effect / by_name[name]
        return slopes

    def _spread(self, x: np.ndarray) -> np.ndarray:
        """Return each column's spread near each value, which on a log scale grows with it."""
        near = [c.scale.encode(column) for c, column in zip(self.coders, x.T, strict=True)]
        spreads = [
            (coder.scale.invert(z + 0.01) - coder.scale.invert(z - 0.01)) / 0.02
            for coder, z in zip(self.coders, near, strict=True)
        ]
        return np.fmax(np.stack(spreads, axis=1), 1e-150)

    def _lattice(self, values: Values, coarse: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each cell's step and offset, and whether it holds one of a few likely values."""
        step = np.stack([v.step(values[name]) for name, v in self.variables.items()], axis=1)
        atoms = [c.is_atom(values[n]) for n, c in zip(self.names, self.coders, strict=True)]
        offset, listed = np.full_like(step, np.nan), np.stack(atoms, axis=1)
        for rule in (rule for rule in self.others if rule.columns[0] in self.variables):
            j = self.names.index(rule.columns[0])
            listed[:, j] |= rule.lists_values
            if coarse and (lattice := rule.lattice(values)) and lattice[0] > step[:, j].max():
                step[:, j], offset[:, j] = lattice
        return step, offset, listed

    def _rounded(
        self,
        j: int,
        x: np.ndarray,
        rows: np.ndarray,
        step: np.ndarray,
        offset: np.ndarray,
        coarse: bool,
    ) -> np.ndarray:
        variable, coder = self.variables[self.names[j]], self.coders[j]
        low, high = self.low[rows, j], self.high[rows, j]
        on_lattice = ~np.isnan(offset) & (high - low >= step)
        step = np.where(on_lattice, step, variable.step(x))
        with np.errstate(all="ignore"):
            near = np.where(on_lattice, offset + step * np.round((x - offset) / step), x)
        near = variable.round(near)
        near = variable.round(near + step * (1.0 * (near < low) - (near > high)))
        if coarse and len(listed := np.array(coder.grid or coder.atoms or [])):
            atom = listed[np.searchsorted((listed[1:] + listed[:-1]) / 2, x)]
            on_atom = bool(coder.grid) | (abs(atom - x) <= np.fmax(step / 2, 1e-3 * self._unit(j)))
            near = np.where(on_atom & (low <= atom) & (atom <= high), atom, near)
        return near.clip(low, high)

    def _unit(self, j: int) -> float:
        return float(np.ptp(self.coders[j].scale.invert(np.array([-0.5, 0.5]))))

    def _is_whole(self, j: int) -> bool:
        return self.coders[j].column.kind != "real"

    def _missed(self, values: Values, free: np.ndarray) -> np.ndarray:
        """Return (rows, formulas): which are off, and have a cell that can move."""
        return np.stack([f.missed(values) for f in self.formulas], axis=1) & (free @ self.uses.T)

    def _kept(self, start: Values, moved: Values, rows: np.ndarray) -> np.ndarray:
        lost = [self._missed(moved, self.doubt[rows] > 0).any(axis=1)]
        lost += [np.isnan(f.residual(moved)) > np.isnan(f.residual(start)) for f in self.formulas]
        lost += [rule.broken(moved) > rule.broken(start) for rule in self.others]
        return ~np.any(lost, axis=0)

    def _matrix(self, values: Values) -> np.ndarray:
        return np.stack([values[name] for name in self.names], axis=1)

    def _with(self, values: Values, x: np.ndarray) -> Values:
        return values | dict(zip(self.names, x.T.copy(), strict=True))

    def _put(self, values: Values, rows: np.ndarray, moved: Values) -> None:
        for name in self.names:
            values[name] = values[name].copy()
            values[name][rows] = moved[name]


def _take(values: Values, rows: np.ndarray | slice) -> Values:
    return {name: column[rows] for name, column in values.items()}


def _tidy(values: np.ndarray) -> np.ndarray:
    """Take the last bits off a sum of short numbers, so that 0.1 + 0.2 is 0.3."""
    short = np.where(abs(values) < 1e9, values.round(6), values)
    return np.where(abs(short - values) <= 1e-14 * abs(values), short, values) + 0.0
