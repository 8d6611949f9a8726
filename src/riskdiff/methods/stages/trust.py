"""How much a completed cell counts in a denoising loss."""

import torch
from torch import Tensor

from riskdiff.observation import Batch

SIGMAS = 2.0 ** torch.arange(-6, 2)
BINS = torch.special.ndtr(torch.linspace(-3, 3, 31))
"""The quantiles at which each column is cut."""
REGIONS, ROUNDS = 32, 4
MOST_CELLS = 2**20
EVEN = 0.1
"""The share of a batch that is drawn without favour, so that no kind of row is left out."""


def trust(risk: Tensor, sigma: Tensor, guess_weight: float) -> Tensor:
    """Below a cell's risk, its draw shows the mixture's opinion and not a measurement."""
    return guess_weight + (1 - guess_weight) * sigma**2 / (sigma**2 + risk**2)


def level_of(sigma: Tensor, sigmas: Tensor) -> Tensor:
    return torch.bucketize(sigma, 2**0.5 * sigmas[:-1])


def favour(risk: Tensor, guess_weight: float, most: float) -> Tensor:
    """Return how often to train on each row at each of the `SIGMAS`: 1 on average.

    One guessed cell moves its whole row off a thin surface. So where rows are to spare, the fine
    detail comes from those that were measured well throughout, each at `most` so many times more.
    A guess is off by no more than its column's spread, so the coarse shape comes from all.
    """
    risk, each = risk.clamp(max=1), []
    for sigma in SIGMAS.to(risk):
        whole = trust(risk, sigma, guess_weight).prod(dim=1)
        extra = whole * ((1 - EVEN) / whole.mean()).clamp(max=most)
        each.append(extra + 1 - extra.mean())
    return torch.stack(each)


class BalancedTrust:
    """The weight w / E[w | x], which takes fine detail from good cells and tilts nothing.

    A loss with the weight w fits p(x)·E[w | x], in which a noisy cluster or tail is too small.
    Raking makes the mean weight 1 in each bin of a cell's value, and in each region of the rows.
    """

    def __init__(self, rows: Batch, guess_weight: float, most_favour: float = 0) -> None:
        """`rows` are completed, of about unit scale, and have weights. Batches come by `favour`."""
        x, risk = rows = rows.take(slice(MOST_CELLS // rows.x.shape[1] + 1))
        assert rows.weight is not None
        self.guess_weight, self.sigmas = max(guess_weight, 1e-6), SIGMAS.to(x)
        self.edges, self.anchors = x.quantile(BINS.to(x), dim=0).T.contiguous(), x[:REGIONS]
        self.factors = x.new_ones(len(SIGMAS), REGIONS + len(BINS) + 1, x.shape[1])
        strata, count = self._strata(x), rows.weight[:, None].expand_as(x)

        def total(values: Tensor, stratum: Tensor) -> Tensor:
            return torch.zeros_like(self.factors[0]).scatter_add(0, stratum, values) + 1e-12

        levels = zip(
            self.sigmas, self.factors, favour(risk, guess_weight, most_favour), strict=True
        )
        for sigma, factors, often in levels if risk.any() else ():
            weight = count * often[:, None] * trust(risk, sigma, self.guess_weight)
            for stratum in ROUNDS * strata:
                change = total(count, stratum) / total(weight, stratum)
                factors *= change
                weight *= change.gather(0, stratum)

    def __call__(self, rows: Batch, sigma: Tensor) -> Tensor:
        """Return each cell's weight at its row's noise level, (rows, 1)."""
        level = level_of(sigma, self.sigmas)
        cell = torch.arange(rows.x.shape[1], device=level.device)
        region, own = (self.factors[level, stratum, cell] for stratum in self._strata(rows.x))
        weight = trust(rows.risk, self.sigmas[level], self.guess_weight) * region * own
        return (
            weight if rows.weight is None else weight * (rows.weight / rows.weight.mean())[:, None]
        )

    def _strata(self, x: Tensor) -> list[Tensor]:
        region = torch.cdist(x, self.anchors).argmin(dim=1, keepdim=True).expand_as(x)
        return [region, REGIONS + torch.searchsorted(self.edges, x.T.contiguous()).T]
