"""The rank-Gaussian space, in which each number alone is standard normal."""

import torch
from torch import Tensor, nn

from riskdiff.newer_weights import added_in_format_3

KNOTS = 2**11 + 1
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
        values, order = values.sort(stable=True)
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
        low, high = self.end(x, right=False), self.end(x, right=True)
        return low + ties * (high - low)

    def end(self, x: Tensor, right: bool, column: Tensor | None = None) -> Tensor:
        """Return one end of each value's z. `column` names each value's, if it is not its own."""
        if column is None:
            above = torch.searchsorted(self.knots, x.T.contiguous(), right=right).T
        else:
            above = self._search(x, column, right)
        column, above = self._columns(column), above.clamp(1, KNOTS - 1)
        low, high = self._knot(column, above - 1), self._knot(column, above)
        share = ((x - low) / (high - low)).nan_to_num(float(right)).clamp(0, 1)
        z = self.reach[column, 0] * (2 * (above - 1 + share) / (KNOTS - 1) - 1)
        beyond = x - x.clamp(self.knots[column, 0], self.knots[column, -1])
        beyond = (beyond / self.slope(beyond, column)).nan_to_num(0, 0, 0).clamp(-2, 2)
        return z - self.centre[column] + beyond

    def invert(self, z: Tensor, column: Tensor | None = None) -> Tensor:
        column = self._columns(column)
        z, reach = z + self.centre[column], self.reach[column, 0]
        place = ((z / reach).clamp(-1, 1) + 1) * (KNOTS - 1) / 2
        below = place.long().clamp(0, KNOTS - 2)
        before, low, high, after = (
            self._knot(column, (below + i).clamp(0, KNOTS - 1)) for i in range(-1, 3)
        )
        # Beside a value that recurs, the data's own values are all that there is.
        share = (place - below).where((before < low) & (high < after), (place - below).round())
        beyond = z - z.clamp(-reach, reach)
        return low.lerp(high, share) + beyond * self.slope(beyond, column)

    def slope(self, side: Tensor, column: Tensor) -> Tensor:
        """That of the lower tail where `side` is negative, and else of the upper one."""
        return torch.where(side < 0, self.tails[0, column], self.tails[1, column])

    def _columns(self, column: Tensor | None) -> Tensor:
        return torch.arange(len(self.knots), device=self.knots.device) if column is None else column

    def _knot(self, column: Tensor, index: Tensor) -> Tensor:
        return self.knots.take(column * KNOTS + index)

    def _search(self, x: Tensor, column: Tensor, right: bool) -> Tensor:
        """`searchsorted` by bisection, among the knots of each value's own column."""
        at, stride = column.expand_as(x) * KNOTS, KNOTS // 2
        while stride:
            knot = self.knots.take(at + stride)
            at, stride = at.add(knot <= x if right else knot < x, alpha=stride), stride // 2
        return at - column * KNOTS + 1


def _interpolated(at: Tensor, places: Tensor, values: Tensor) -> Tensor:
    above = torch.searchsorted(places, at).clamp(max=len(values) - 1)
    below = (above - 1).clamp(min=0)
    share = ((at - places[below]) / (places[above] - places[below])).nan_to_num().clamp(0, 1)
    return values[below].lerp(values[above], share.to(values))
