"""Each column's values as normal scores, and any evidence on a cell as a likelihood of those.

A value that many cells have, such as a dose of zero, takes up an interval of scores. So one
continuous distribution serves measurements, counts and levels alike.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.special import ndtr, ndtri

from riskdiff.models.ranks import RankGaussian
from riskdiff.models.records.logistics import FARTHEST, POINT, LogisticMixture
from riskdiff.observation import Batch
from riskdiff.observation.likelihood import BEYOND_A_LIMIT, Likelihood
from riskdiff.observation.noise import Noise

LEAST_SHARE = 0.004
"""The scores of the rarest level still span a few knots, even in the middle of its column."""
SAME = 1e-5
"""A value that once passed through single precision is still that value."""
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


class RankedColumns(nn.Module):
    """The rank map of tables, for lists of cells. An atom's scores are an interval."""

    def __init__(self, columns: int, noise: Noise) -> None:
        super().__init__()
        self.ranks, self.noise = RankGaussian(columns), noise

    def fit(self, column: int, x: Tensor, exact: Tensor, points: Tensor, weights: Tensor) -> None:
        """`points` are all the values that the column can take, if it has few."""
        if not len(points):
            self.ranks.fit(column, x, weights, len(x))
            return
        points = points.sort().values
        nearest = torch.bucketize(x[exact], (points[1:] + points[:-1]) / 2)
        counts = nearest.bincount((weights / weights.mean())[exact], len(points))
        counts = counts.float() + 1 + len(x) // (1000 * len(points))
        shares = counts / counts.sum()
        density = (-(ndtri(shares.cumsum(0) - shares / 2) ** 2) / 2).exp()
        shares = shares.maximum(LEAST_SHARE * density)
        # With no weight at either end of a point's share, nothing lies between two points.
        weights = torch.stack([0 * shares, shares, 0 * shares], dim=1).flatten()
        self.ranks.fit(column, points.repeat_interleave(3), weights, 2 * int(counts.sum()))
        self.ranks.tails[:, column] = 0

    def ends(self, x: Tensor, column: Tensor) -> tuple[Tensor, Tensor]:
        """Where a column has no tail, its last value has all the scores from there on."""
        ranks, found = self.ranks, []
        least, most = ranks.knots[column, 0], ranks.knots[column, -1]
        lower, upper = ranks.tails[:, column] == 0
        x = x.clamp(least.where(lower, -torch.inf), most.where(upper, torch.inf))
        for sign, is_last in ((-1, lower & (x - SAME < least)), (1, upper & (x + SAME > most))):
            z = ranks.end(x + sign * SAME, sign > 0, column)
            found.append(z.masked_fill(is_last, sign * OPEN))
        return found[0], found[1]

    def score(self, x: Tensor, column: Tensor) -> Tensor:
        return _middle(*self.ends(x, column))

    def interval(self, x: Tensor, column: Tensor) -> tuple[Tensor, Tensor]:
        low, high = self.ends(x, column)
        widen = (POINT - (high - low) / 2).clamp(min=0)
        return low - widen, high + widen

    def value(self, z: Tensor, column: Tensor) -> Tensor:
        return self.ranks.invert(z, column)

    def view(self, x: Tensor, risk: Tensor, first: int = 0) -> Cells:
        """Take values and risks whose last axis holds the columns from `first` on."""
        seen, z, spread = risk.isfinite(), torch.zeros_like(x), torch.zeros_like(x)
        at = seen.nonzero(as_tuple=True)
        z[at] = self.score(x[at], first + at[-1])
        at = (seen & (risk > 0)).nonzero(as_tuple=True)
        above, below = (self.score(x[at] + side * risk[at], first + at[-1]) for side in (1, -1))
        spread[at] = ((above - below) / 2).clamp(min=POINT)
        return Cells(seen, x * seen, z, spread)

    def log_likelihood(self, mixture: LogisticMixture, cells: Batch, column: Tensor) -> Tensor:
        """Return ln ∫ p·L for a list of measured cells, which needs no clean value."""
        low, high = self.interval(cells.x, column)
        logs = mixture.log_mass(low[:, None], high[:, None])[:, 0]
        if (noisy := cells.risk > 0).any():
            edges, log_likelihood = self._resolved(cells.take(noisy), column[noisy])
            masses = mixture.take(noisy).log_mass(edges[:, :-1], edges[:, 1:])
            logs = logs.index_put((noisy,), (masses + log_likelihood).logsumexp(dim=1))
        return logs

    def draw(self, mixture: LogisticMixture, cells: Batch, column: Tensor, share: Tensor) -> Tensor:
        """Return the score at this quantile of p·L, for a list of gaps and noisy cells."""
        low, high = torch.full_like(share, -OPEN), torch.full_like(share, OPEN)
        if (noisy := ~cells.gaps).any():
            edges, log_likelihood = self._resolved(cells.take(noisy), column[noisy])
            masses = mixture.take(noisy).log_mass(edges[:, :-1], edges[:, 1:]) + log_likelihood
            below = nn.functional.pad(masses.softmax(dim=1).cumsum(dim=1), (1, 0))
            wanted = share[noisy, None].clamp(1e-6, 1 - 1e-6) * below[:, -1:]
            ends = torch.searchsorted(below, wanted) + torch.tensor([-1, 0], device=share.device)
            low[noisy], high[noisy] = edges.gather(1, ends).T
            start, stop = below.gather(1, ends).T
            share = share.index_put((noisy,), (wanted[:, 0] - start) / (stop - start))
        return mixture.quantile(share, low, high)

    def posterior(
        self, mixture: LogisticMixture, cells: Batch, column: Tensor, share: Tensor
    ) -> Tensor:
        """Return the values at these quantiles of p·L. An exact cell keeps its own."""
        x = self.settle(self.value(self.draw(mixture, cells, column, share), column), cells)
        return x.where(cells.risk > 0, cells.x)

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
        starts, stops = self.ends(
            torch.cat([near, each.low[:, None], each.high[:, None]], 1), column
        )
        across = ndtri(even).clamp(-OPEN, OPEN).expand(len(near), -1)
        edges = torch.cat([starts[:, :-1], stops[:, -1:], across], dim=1).sort(dim=1).values
        x = self.value(_middle(edges[:, :-1], edges[:, 1:]), column)
        each = Likelihood(*(field[:, None] for field in each))
        beyond = (x - x.clamp(each.low, each.high)).abs()
        logs = each.log_terms(x).logsumexp(dim=-1) + BEYOND_A_LIMIT * (beyond + (beyond > 0))
        return edges, logs


def _middle(low: Tensor, high: Tensor) -> Tensor:
    """Return the median of a standard normal between two scores."""
    median = ndtri((ndtr(low) + ndtr(high)) / 2).clamp(-FARTHEST, FARTHEST)
    return median.clamp(low, high)


def _widened(each: Likelihood, cells: Batch) -> Likelihood:
    """Give an exact term the width of the column's precision, so that it has a density."""
    return each._replace(risk=each.risk.where(each.risk > 0, cells.risk[:, None]))
