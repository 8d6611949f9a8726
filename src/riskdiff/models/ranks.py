"""The rank-Gaussian space, in which each number alone is standard normal."""

import torch
from torch import Tensor, nn

from riskdiff.newer_weights import added_in_format_3

KNOTS = 2049
TAIL = KNOTS // 8
"""Beyond its ends, a map goes on at the mean slope of so many of its last knots."""


class RankGaussian(nn.Module):
    """A monotone map for each column, linear between quantiles at evenly spaced z."""

    knots: Tensor
    reach: Tensor
    centre: Tensor
    tails: Tensor

    def __init__(self, columns: int) -> None:
        super().__init__()
        self.register_buffer("knots", torch.linspace(-4, 4, KNOTS).repeat(columns, 1))
        self.register_buffer("reach", torch.full((columns, 1), 4.0))
        self.register_buffer("centre", torch.zeros(columns))
        self.register_buffer("tails", torch.zeros(2, columns))
        added_in_format_3(self, "tails")

    def fit(self, column: int, values: Tensor, weights: Tensor, rows: int) -> None:
        """Learn from draws of `rows` real rows. The least and the greatest become the end knots."""
        if not len(values):
            return
        values, order = values.sort()
        weights = weights[order].double()
        ranks = (weights.cumsum(0) - weights / 2) / weights.sum()
        self.centre[column] = 0
        self.reach[column] = -torch.special.ndtri(torch.tensor(0.5 / max(rows, 2)))
        levels = torch.special.ndtr(self.reach[column] * torch.linspace(-1, 1, KNOTS).to(ranks))
        self._place(column, _interpolated(levels, ranks, values))

    def straighten(self, column: int, share: float) -> None:
        """Blend z with the standardised value itself, of which it takes this share."""
        knots = self.knots[column]
        z = self.reach[column] * torch.linspace(-1, 1, KNOTS).to(knots)
        density = (-(z**2) / 2).softmax(dim=0)
        offsets = knots - density @ knots
        if (spread := (density @ offsets**2).sqrt()) > 0:
            z = z.lerp(offsets / spread, share)
            self.reach[column], self.centre[column] = (z[-1] - z[0]) / 2, -(z[-1] + z[0]) / 2
            self._place(column, _interpolated(torch.linspace(z[0], z[-1], KNOTS).to(z), z, knots))

    def _place(self, column: int, knots: Tensor) -> None:
        self.knots[column] = knots = knots.cummax(0).values
        ends = torch.stack([knots[TAIL] - knots[0], knots[-1] - knots[-1 - TAIL]])
        self.tails[:, column] = ends / (2 * self.reach[column] * TAIL / (KNOTS - 1))

    def forward(self, x: Tensor, ties: Tensor | float = 0.5) -> Tensor:
        """Map (rows, columns). A repeated value spans many ranks, of which `ties` picks one."""
        values = x.T.contiguous()
        ends = []
        for right in (False, True):
            above = torch.searchsorted(self.knots, values, right=right).clamp(1, KNOTS - 1)
            low, high = self.knots.gather(1, above - 1), self.knots.gather(1, above)
            share = ((values - low) / (high - low)).nan_to_num(float(right)).clamp(0, 1)
            ends.append((self.reach * (2 * (above - 1 + share) / (KNOTS - 1) - 1)).T)
        beyond = x - x.clamp(self.knots[:, 0], self.knots[:, -1])
        beyond = (beyond / self._slope(beyond)).nan_to_num(0, 0, 0).clamp(-2, 2)
        return ends[0] + ties * (ends[1] - ends[0]) - self.centre + beyond

    def invert(self, z: Tensor) -> Tensor:
        place = (((z + self.centre).T / self.reach).clamp(-1, 1) + 1) * (KNOTS - 1) / 2
        below = place.long().clamp(0, KNOTS - 2)
        before, low, high, after = (
            self.knots.gather(1, (below + i).clamp(0, KNOTS - 1)) for i in range(-1, 3)
        )
        # Beside a value that recurs, the data's own values are all that there is.
        share = (place - below).where((before < low) & (high < after), (place - below).round())
        beyond = z + self.centre - (z + self.centre).clamp(-self.reach.T, self.reach.T)
        return low.lerp(high, share).T + beyond * self._slope(beyond)

    def _slope(self, beyond: Tensor) -> Tensor:
        return torch.where(beyond < 0, self.tails[0], self.tails[1])


def _interpolated(at: Tensor, places: Tensor, values: Tensor) -> Tensor:
    above = torch.searchsorted(places, at).clamp(max=len(values) - 1)
    below = (above - 1).clamp(min=0)
    share = ((at - places[below]) / (places[above] - places[below])).nan_to_num().clamp(0, 1)
    return values[below].lerp(values[above], share.to(values))
