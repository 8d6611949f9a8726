"""The rank-Gaussian space, in which each number alone is standard normal."""

import torch
from torch import Tensor, nn

KNOTS = 2049


class RankGaussian(nn.Module):
    """A monotone map for each column, linear between quantiles at evenly spaced z."""

    knots: Tensor
    reach: Tensor
    centre: Tensor

    def __init__(self, columns: int) -> None:
        super().__init__()
        self.register_buffer("knots", torch.linspace(-4, 4, KNOTS).repeat(columns, 1))
        self.register_buffer("reach", torch.full((columns, 1), 4.0))
        self.register_buffer("centre", torch.zeros(columns))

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
        above = torch.searchsorted(ranks, levels).clamp(max=len(values) - 1)
        below = (above - 1).clamp(min=0)
        share = ((levels - ranks[below]) / (ranks[above] - ranks[below])).nan_to_num().clamp(0, 1)
        self.knots[column] = values[below].lerp(values[above], share.to(values)).cummax(0).values

    def keep_linear(self, column: int) -> None:
        """Only standardise the column, within the range that `fit` found."""
        knots, z = self.knots[column], self.reach[column] * torch.linspace(-1, 1, KNOTS)
        density = (-(z**2) / 2).softmax(dim=0)
        spread = (density @ (knots - density @ knots) ** 2).sqrt()
        if spread > 0:
            self.reach[column] = (knots[-1] - knots[0]) / (2 * spread)
            self.centre[column] = (density @ knots - (knots[0] + knots[-1]) / 2) / spread
            knots.copy_(torch.linspace(knots[0], knots[-1], KNOTS))

    def forward(self, x: Tensor, ties: Tensor | float = 0.5) -> Tensor:
        """Map (rows, columns). A repeated value spans many ranks, of which `ties` picks one."""
        values = x.T.contiguous()
        ends = []
        for right in (False, True):
            above = torch.searchsorted(self.knots, values, right=right).clamp(1, KNOTS - 1)
            low, high = self.knots.gather(1, above - 1), self.knots.gather(1, above)
            share = ((values - low) / (high - low)).nan_to_num(float(right)).clamp(0, 1)
            ends.append((self.reach * (2 * (above - 1 + share) / (KNOTS - 1) - 1)).T)
        return ends[0] + ties * (ends[1] - ends[0]) - self.centre

    def invert(self, z: Tensor) -> Tensor:
        place = (((z + self.centre).T / self.reach).clamp(-1, 1) + 1) * (KNOTS - 1) / 2
        below = place.long().clamp(0, KNOTS - 2)
        before, low, high, after = (
            self.knots.gather(1, (below + i).clamp(0, KNOTS - 1)) for i in range(-1, 3)
        )
        # Beside a value that recurs, the data's own values are all that there is.
        share = (place - below).where((before < low) & (high < after), (place - below).round())
        return low.lerp(high, share).T
