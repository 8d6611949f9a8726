"""Each column's values as normal scores, and any evidence on a cell as a likelihood of those.

A value that many cells have, such as a dose of zero, takes up an interval of scores. So one
continuous law serves measurements, counts and levels alike.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.special import ndtri

from riskdiff.models.records.law import POINT, Law
from riskdiff.observation import Batch
from riskdiff.observation.likelihood import BEYOND_A_LIMIT, Likelihood
from riskdiff.observation.noise import Noise

KNOTS = 256
LEAST_ATOM = 3
"""A value that so many exact cells have can be drawn exactly."""
OPEN = 40.0
"""The score at the open end of the first and the last value."""
NODES = 17
"""A likelihood is resolved at so many points across its width, and as many across the column."""


class Cells(NamedTuple):
    """What a network is shown, with the columns on the last axis. All is 0 where not `seen`."""

    seen: Tensor
    x: Tensor
    z: Tensor
    risk: Tensor
    """In units of the score."""

    def only(self, shown: Tensor) -> "Cells":
        return Cells(*(field * shown for field in self))


class Scores(nn.Module):
    """A piecewise linear distribution function for each column. A knot's two entries are a jump."""

    values: Tensor
    shares: Tensor

    def __init__(self, columns: int, most_points: int, noise: Noise) -> None:
        super().__init__()
        self.noise = noise
        shares = torch.linspace(0, 1, 2 * max(KNOTS + 1, most_points)).repeat(columns, 1)
        self.register_buffer("values", ndtri(shares).clamp(-4, 4))
        self.register_buffer("shares", shares)

    def fit(self, column: int, x: Tensor, exact: Tensor, points: Tensor) -> None:
        """`points` are all the values that the column can take, if it has few."""
        if len(points):
            x = torch.cat([x[exact], points.repeat(1 + len(x) // (1000 * len(points)))])
        elif not len(x):
            return
        ordered, knots = x.sort().values, points.sort().values
        if not len(points) and len(knots := x.unique()) > (most := min(KNOTS, len(x) // 8 + 2)):
            levels = (1 - torch.linspace(0, math.pi, most + 1).double().cos()) / 2
            knots = ordered[(levels * (len(x) - 1)).round().long()].unique()
        ends = (_ranks(ordered, knots) / len(x)).flatten().cummax(dim=0).values.view(-1, 2)
        if not len(points):
            is_atom = _ranks(x[exact].sort().values, knots).diff(dim=1) >= LEAST_ATOM
            ends = ends.where(is_atom, ends.mean(dim=1, keepdim=True))
        ends[0, 0], ends[-1, 1] = 0, 1
        at = torch.arange(self.values.shape[1]).clamp(max=ends.numel() - 1)
        self.values[column], self.shares[column] = knots[at // 2], ends.flatten()[at]

    def score(self, x: Tensor, column: Tensor) -> Tensor:
        middle = (self._share(x, column, False) + self._share(x, column, True)) / 2
        return ndtri(middle.clamp(1e-6, 1 - 1e-6))

    def interval(self, x: Tensor, column: Tensor) -> tuple[Tensor, Tensor]:
        low, high = (_open(self._share(x, column, right)) for right in (False, True))
        widen = (POINT - (high - low) / 2).clamp(min=0)
        return low - widen, high + widen

    def value(self, z: Tensor, column: Tensor) -> Tensor:
        return _interpolate(torch.special.ndtr(z), column, self.shares, self.values, False)

    def view(self, x: Tensor, risk: Tensor, first: int = 0) -> Cells:
        """Take values and risks whose last axis holds the columns from `first` on."""
        seen, z, spread = risk.isfinite(), torch.zeros_like(x), torch.zeros_like(x)
        at = seen.nonzero(as_tuple=True)
        z[at] = self.score(x[at], first + at[-1])
        at = (seen & (risk > 0)).nonzero(as_tuple=True)
        above, below = (self.score(x[at] + side * risk[at], first + at[-1]) for side in (1, -1))
        spread[at] = ((above - below) / 2).clamp(min=POINT)
        return Cells(seen, x * seen, z, spread)

    def log_likelihood(self, law: Law, cells: Batch, column: Tensor) -> Tensor:
        """Return ln ∫ p·L for a list of measured cells, which needs no clean value."""
        low, high = self.interval(cells.x, column)
        logs = law.log_mass(low[:, None], high[:, None])[:, 0]
        if (noisy := cells.risk > 0).any():
            edges, log_likelihood = self._resolved(cells.take(noisy), column[noisy])
            masses = law.take(noisy).log_mass(edges[:, :-1], edges[:, 1:])
            logs = logs.index_put((noisy,), (masses + log_likelihood).logsumexp(dim=1))
        return logs

    def draw(self, law: Law, cells: Batch, column: Tensor, share: Tensor) -> Tensor:
        """Return the score at this quantile of p·L, for a list of gaps and noisy cells."""
        low, high = torch.full_like(share, -OPEN), torch.full_like(share, OPEN)
        if (noisy := ~cells.gaps).any():
            edges, log_likelihood = self._resolved(cells.take(noisy), column[noisy])
            masses = law.take(noisy).log_mass(edges[:, :-1], edges[:, 1:]) + log_likelihood
            below = nn.functional.pad(masses.softmax(dim=1).cumsum(dim=1), (1, 0))
            wanted = share[noisy, None].clamp(1e-6, 1 - 1e-6) * below[:, -1:]
            ends = torch.searchsorted(below, wanted) + torch.tensor([-1, 0], device=share.device)
            low[noisy], high[noisy] = edges.gather(1, ends).T
            start, stop = below.gather(1, ends).T
            share = share.index_put((noisy,), (wanted[:, 0] - start) / (stop - start))
        return law.quantile(share, low, high)

    def settle(self, x: Tensor, cells: Batch) -> Tensor:
        """A reading that is either exact or a blunder comes back exactly, unless it is one."""
        if not cells.kinds:
            return x
        each = Likelihood.of(cells, self.noise)
        term = each.term(_widened(each, cells).log_terms(x))
        return term.x.where(term.risk == 0, x.clamp(each.low, each.high))

    def _resolved(self, cells: Batch, column: Tensor) -> tuple[Tensor, Tensor]:
        """Cut each cell's scores into intervals on which its likelihood is about constant."""
        each, column = _widened(Likelihood.of(cells, self.noise), cells), column[:, None]
        even = torch.linspace(0, 1, NODES, device=column.device)
        near = cells.x[:, None] + cells.risk[:, None] * (8 * even - 4)
        shares = [
            self._share(torch.cat([near, each.low[:, None]], dim=1), column, False),
            self._share(each.high[:, None], column, True),
            even.expand(len(near), -1),
        ]
        edges = torch.cat(shares, dim=1).sort(dim=1).values
        middle = (edges[:, 1:] + edges[:, :-1]) / 2
        x = _interpolate(middle, column, self.shares, self.values, False)
        each = Likelihood(*(field[:, None] for field in each))
        beyond = (x - x.clamp(each.low, each.high)).abs()
        logs = each.log_terms(x).logsumexp(dim=-1) + BEYOND_A_LIMIT * (beyond + (beyond > 0))
        return _open(edges), logs

    def _share(self, x: Tensor, column: Tensor, right: bool) -> Tensor:
        return _interpolate(_nudged(x, right), column, self.values, self.shares, right)


def _ranks(ordered: Tensor, knots: Tensor) -> Tensor:
    """Count the values under each knot, and those up to it."""
    return torch.stack(
        [torch.searchsorted(ordered, _nudged(knots, r), right=r) for r in (False, True)], 1
    )


def _nudged(x: Tensor, right: bool) -> Tensor:
    """A value that once passed through single precision is still that value."""
    return x + (1e-5 if right else -1e-5)


def _open(share: Tensor) -> Tensor:
    return ndtri(share).clamp(-OPEN, OPEN)


def _widened(each: Likelihood, cells: Batch) -> Likelihood:
    """Give an exact term the width of the column's precision, so that it has a density."""
    return each._replace(risk=each.risk.where(each.risk > 0, cells.risk[:, None]))


def _interpolate(at: Tensor, column: Tensor, xs: Tensor, ys: Tensor, right: bool) -> Tensor:
    """Look each value up in its own column's table. At a jump, take its left or its right side."""
    width = xs.shape[1]
    at, column = at.clamp(xs[column, 0], xs[column, -1]), column.expand_as(at)

    def key(x: Tensor, row: Tensor) -> Tensor:  # One rising list holds all the tables.
        return nn.functional.softsign(x.double()) + 2 * row

    keys = key(xs, torch.arange(len(xs), device=xs.device)[:, None]).flatten()
    found = torch.searchsorted(keys, key(at, column).contiguous(), right=right) - width * column
    after = width * column + found.clamp(1, width - 1)
    start, stop = xs.take(after - 1), xs.take(after)
    along = ((at - start) / (stop - start)).nan_to_num(float(right)).clamp(0, 1)
    return ys.take(after - 1).lerp(ys.take(after), along)
