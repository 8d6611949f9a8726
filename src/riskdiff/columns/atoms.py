"""Divide a number's values into atoms, which many rows have exactly, and bins for the rest."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from riskdiff.columns import limits
from riskdiff.columns.measures import RECURS, NumberCoder
from riskdiff.columns.refutation import refutes
from riskdiff.columns.scale import ENOUGH_EXACT
from riskdiff.observation.noise import Gaussian, Noise

MAX_ATOMS = 128
FEW = 32
"""A column of fractions is discrete if it has no more values than this."""
UNSEEN_SHARE = 0.02
"""A column is discrete only if a new row would have a new value less often than this."""
LARGE_SPIKE, LEAST_SPIKE = 0.04, 0.003
"""Shares of the rows."""
MAX_SPIKES = 32
OFTEN = 5
"""A value that fewer rows have may recur by chance."""
TAIL = 5
"""So many values at an end tell how far a column reaches beyond it."""


def with_tokens(
    coder: NumberCoder,
    values: np.ndarray,
    risks: np.ndarray,
    bins: int,
    sides: np.ndarray | None = None,
    noise: Noise | None = None,
) -> NumberCoder:
    """Give a coder its atoms and bins, which take the place of its flag for zeros.

    The exact cells propose them, and they grow wherever noisy cells or limits show more.
    """
    known, scale, measured = ~np.isnan(values), coder.scale, values[risks == 0]
    limited = sides is not None and sides.any()
    if sides is not None and limited:
        values, risks = (
            limits.stand_ins(values, sides, scale.low < 0)[0],
            np.where(sides == 0, risks, 0),
        )
    values, risks = values[known], risks[known] / coder.risk_unit
    if np.isin(values, values[risks == 0]).all():  # No noise took a value off the exact ones.
        risks = np.zeros_like(risks)
    exact, noisy = _tidied(values[risks == 0], coder), values[risks > 0]
    atoms, discrete = find_atoms(exact, whole=scale.decimals == 0)
    if coder.window:  # Atoms could not go on past a cut.
        atoms, discrete = atoms[:0], False
    if limited and not discrete:
        atoms = np.intersect1d(atoms, scale.round(measured))

    enough = not len(noisy) or np.count_nonzero(exact) >= ENOUGH_EXACT
    if enough:
        unexplained = _unexplained(atoms if discrete else None, exact, noisy, risks, noise)
        if discrete and (grid := _grid(coder, atoms, exact, unexplained)) is not None:
            atoms = grid
        else:
            discrete = False
        parts = [exact[~np.isin(exact, atoms)], unexplained]
    else:
        # A few exact cells do not stand for the rest, and show only the largest atoms.
        least = max(OFTEN, 0.03 * len(values))
        atoms = np.array([atom for atom in atoms if np.count_nonzero(exact == atom) >= least])
        atoms, discrete = atoms[: 3 * (len(atoms) <= 3)], False
        parts = [np.append(exact[~np.isin(exact, atoms)], noisy)]

    atoms = _as_written(atoms, values[risks == 0], coder)
    low, high = atoms.min(initial=scale.low), atoms.max(initial=scale.high)
    coder = replace(
        coder,
        scale=replace(scale, low=float(low), high=float(high)),
        grid=None,
        least_nonzero=None,
        only_zeros_exact=coder.only_zeros_exact and not enough,
    )
    if discrete:
        return replace(coder, grid=atoms.tolist())
    return replace(coder, atoms=atoms.tolist(), edges=_edges(coder, atoms, parts, bins).tolist())


def find_atoms(exact: np.ndarray, whole: bool) -> tuple[np.ndarray, bool]:
    """Return the atoms among exact values, and whether the column has no other values."""
    distinct, counts = np.unique(exact, return_counts=True)
    if not len(distinct):
        return distinct, False
    # Good and Turing: the values seen once tell how likely a new one is.
    unseen = np.count_nonzero(counts == 1) / len(exact)
    recur = len(distinct) == 1 or (unseen <= UNSEEN_SHARE and counts.mean() >= 3)
    if len(distinct) <= (MAX_ATOMS if whole else FEW) and recur:
        if whole and _is_count(distinct):
            # A count may well take the values between those that it was seen to take.
            return (np.arange(distinct[0], distinct[-1] + 1) if unseen else distinct), True
        return distinct, True
    around = sliding_window_view(np.pad(counts, 5, mode="reflect"), 11)
    # A small spike is better placed among its neighbours, as a measurement. But a column that is
    # often zero or capped is partly discrete anyway, and its small spikes tend to follow counts.
    ends = np.isin(distinct, [0, distinct[0], distinct[-1]])
    small = ends | (counts[ends].max() >= LARGE_SPIKE * len(exact))
    least = np.where(small, LEAST_SPIKE, LARGE_SPIKE) * len(exact)
    often = np.flatnonzero(counts >= np.maximum(OFTEN, least))
    usual = np.median(around[often], axis=1)
    spikes = often[counts[often] > 2 * usual + 4 * np.sqrt(usual)]
    spikes = np.sort(spikes[np.argsort(-counts[spikes])[:MAX_SPIKES]])
    return distinct[spikes], len(spikes) == len(distinct)


def bin_edges(values: np.ndarray, bins: int) -> np.ndarray:
    """Return quantiles, closer together in the tails, where one bin would span the most."""
    levels = (1 - np.cos(np.linspace(0, np.pi, bins + 1))) / 2
    edges = np.unique(np.quantile(values, levels).astype(np.float32))
    return edges if len(edges) > 1 else edges.repeat(2)


def _tidied(values: np.ndarray, coder: NumberCoder) -> np.ndarray:
    """Round values to the column's precision, but for finer ones that recur."""
    _, each, counts = np.unique(values, return_inverse=True, return_counts=True)
    tidy = coder.scale.round(values)
    return np.where((counts[each] >= RECURS) & ~np.isclose(values, tidy, 1e-6, 0), values, tidy)


def _is_count(distinct: np.ndarray) -> bool:
    dense = np.ptp(distinct) < min(2 * len(distinct), MAX_ATOMS)
    return bool(dense and np.diff(distinct).min(initial=np.inf) == 1)


def _unexplained(
    grid: np.ndarray | None,
    exact: np.ndarray,
    noisy: np.ndarray,
    risks: np.ndarray,
    noise: Noise | None,
) -> np.ndarray:
    """Return the noisy values below, above or between the exact ones, unless noise put them so."""
    risks, noise = risks[risks > 0], noise or Gaussian()
    excesses = [(exact.min() - noisy, 1), (noisy - exact.max(), 1)]
    if grid is not None:
        nearest = grid[np.searchsorted((grid[1:] + grid[:-1]) / 2, noisy)]
        excesses.append((abs(noisy.clip(grid[0], grid[-1]) - nearest), 2))
    found = [noisy[excess > 0] for excess, n in excesses if refutes(excess, risks, noise, n)]
    return np.concatenate([[], *found])


def _grid(
    coder: NumberCoder, atoms: np.ndarray, exact: np.ndarray, unexplained: np.ndarray
) -> np.ndarray | None:
    """Return all the values of a discrete column, or None if it has others too."""
    if coder.scale.decimals != 0 or not _is_count(atoms):
        return None if len(unexplained) else atoms
    seen = np.sort(np.append(exact, unexplained.round()))
    # An end that is all but unseen is no bound, as that of a rating is.
    below, above = (
        min(np.ceil(2 * _reach(ordered)), TAIL)
        * (np.count_nonzero(seen == ordered[-1] * sign) <= min(2, 0.01 * len(seen)))
        for sign, ordered in ((-1, -seen[::-1]), (1, seen))
    )
    low, high = np.clip([seen[0] - below, seen[-1] + above], *_support(coder, min(exact.min(), 1)))
    if high - low >= MAX_ATOMS + 2 * TAIL:
        return None
    every = np.arange(np.ceil(low), np.floor(high) + 1) + 0.0
    holes = (every > atoms[0]) & (every < atoms[-1]) & ~np.isin(every, atoms)
    return every if len(unexplained) else every[~holes]


def _edges(coder: NumberCoder, atoms: np.ndarray, parts: list[np.ndarray], bins: int) -> np.ndarray:
    """Each part gets bins of its own. The outer two reach on, up to an atom or a bound."""
    scale, values = coder.scale, np.sort(np.concatenate(parts))
    each = [
        bin_edges(scale.encode(part), max(1, min(bins, len(part) // 10)))
        for part in parts
        if len(part)
    ]
    edges, coded = np.unique(np.concatenate(each)), scale.encode(values)
    edges = edges if len(edges) > 1 else edges.repeat(2)
    least, most = _support(coder, scale.low)
    least = atoms[atoms <= values[0]].max(initial=least)
    most = atoms[atoms >= values[-1]].min(initial=most)
    least, most = scale.encode(np.array([least, most]))
    edges[0] = min(edges[0], max(least, coded[0] - _reach(-coded[::-1])))
    edges[-1] = max(edges[-1], min(most, coded[-1] + _reach(coded)))
    return edges


def _reach(ordered: np.ndarray) -> float:
    """Return how far a new record would lie past the greatest value, in an exponential tail."""
    top = ordered[-min(TAIL, len(ordered) // 2) - 1 :]
    return float((top[1:] - top[0]).mean()) if len(top) > 1 else 0.0


def _support(coder: NumberCoder, least: float) -> tuple[float, float]:
    """Return the stated ends. A column whose `least` value is not negative stays so."""
    column, floor = coder.column, -np.inf if least < 0 else min(least, coder.scale.step)
    return floor if column.min is None else column.min, np.inf if column.max is None else column.max


def _as_written(atoms: np.ndarray, values: np.ndarray, coder: NumberCoder) -> np.ndarray:
    """An atom keeps the digits that the table gives it most often, such as 0.1 + 0.2 for 0.3."""
    among = values[np.isin(coder.scale.round(values), atoms)]
    rarest_first = pd.Series(among).value_counts(ascending=True).index.to_numpy()
    rarest_first = rarest_first[np.isclose(rarest_first, coder.scale.round(rarest_first), 1e-6, 0)]
    spelt = dict(zip(coder.scale.round(rarest_first).tolist(), rarest_first.tolist(), strict=True))
    atoms = np.array([spelt.get(atom, atom) for atom in atoms.tolist()])
    # A cell is a float32, in which two atoms may be one.
    return atoms[np.unique(coder.scale.encode(atoms).astype(np.float32), return_index=True)[1]]
