"""An ensemble for any model that can draw and complete rows: its exponential tilts.

A member is p(x)·exp(θ·φ(x)), where φ holds each column's moments. The score of θ at 0 is a row's
E[φ | what was seen] less the model's mean of φ, so θ has a Gaussian posterior in closed form. It
takes out the model's own bias in those moments, and widens with the information that is missing.
"""

import math
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from riskdiff.models.uncertainty.members import Members
from riskdiff.observation.batch import Batch, Layout
from riskdiff.observation.kinds import cut_of
from riskdiff.observation.noise import Noise

DRAWS = 400
FEWEST_TIMES, MOST_TIMES, AFFORDABLE_CELLS = 4, 16, 2**19
"""The rows are completed so many times, and the model's sample is so many times as large."""
MOST_CELLS = 2**22
"""Of the training rows that are used. Leaving some out widens the intervals."""
LEAST_INFORMATION = 0.05
"""A share of what complete rows would hold. A smaller one cannot be told from chance."""
FAR = 6.0
STEEPEST = 1.2
"""A longer θ would put all the weight on a few rows."""


class Tilts(Members):
    centre: Tensor
    axes: Tensor
    """φ less its `centre` has unit variance along these, and the information is diagonal."""
    theta: Tensor
    """(members, axes), from the posterior."""
    surplus: Tensor
    """The same, less the scatter that a sample of `worth` rows has by itself."""
    worth: Tensor

    def __init__(self, layout: Layout, noise: Noise) -> None:
        super().__init__()
        self.layout, self.noise = layout, noise

    def __len__(self) -> int:
        return len(self.theta) if self._buffers else 0

    def fit(
        self, rows: Batch, sample: Callable[[int], Tensor], complete: Callable[[Batch], Tensor]
    ) -> None:
        rows = rows.take(torch.randperm(rows.rows)[: MOST_CELLS // self.layout.cells + 1])
        weight = torch.ones(rows.rows) if rows.weight is None else rows.weight.cpu()
        weight = weight.double() / weight.sum()
        count = 1 / weight.square().sum().item()
        times = self._times(rows.rows)
        x = sample(max(times * rows.rows, 2000))
        listed = made = self.moments(x)
        if cut := cut_of(rows):  # The score is then against the rows that would pass.
            cut = cut.map(lambda field: field[torch.randint(rows.rows, (len(x),))].cpu())
            listed = made[cut.passes(x + cut.error * self.noise.sample(tuple(x.shape)))]
        each = torch.stack([self.moments(complete(rows)) for _ in range(times)])
        centre = listed.mean(dim=0)
        # The rows' own spread counts too, or a moment that the model holds fixed would be lost.
        both = torch.cat([listed, each[0]]) - centre
        variances, axes = torch.linalg.eigh(both.T @ both / len(both))
        axes = (axes * variances.rsqrt())[:, variances > 1e-6 * variances[-1]]
        score = torch.einsum("n,cnp->p", weight, each - centre) / times @ axes

        # What a row's copies disagree on is the information that it lacks (Louis, 1982).
        spread = ((each - each.mean(dim=0)) * weight.sqrt()[:, None]).flatten(0, 1) @ axes
        lacking, turn = torch.linalg.eigh(spread.T @ spread / (times - 1))
        information, score = (1 - lacking).clamp(min=LEAST_INFORMATION), score @ turn
        variance = information / count + lacking / (times * count) + 1 / len(listed)
        theta, variance = score / information, variance / information**2
        # The model is taken to be as far off in any other statistic as it was in these.
        worth = 1 / max(variance.median().item(), theta.square().mean().item())
        normal = torch.randn(DRAWS, len(theta)).to(theta)
        surplus = (variance - 1 / worth).clamp(min=0)
        self.keep(
            {
                "centre": centre,
                "axes": axes @ turn,
                "theta": _moderate(theta + normal * variance.sqrt()),
                "surplus": _moderate(theta + normal * surplus.sqrt()),
                "rows": torch.tensor(rows.rows),
                "worth": torch.tensor(max(math.ceil(worth), 3)),
            }
        )

    def moments(self, x: Tensor) -> Tensor:
        """Each cell and its square. Of a signal: their means over time, and its trend."""
        x = x.cpu().double().clamp(-FAR, FAR)
        if not self.layout.is_series:
            return torch.cat([x, x**2], dim=1)
        signals, others = self.layout.unflatten(x), x[:, math.prod(self.layout.shape) :]
        time = torch.linspace(-1, 1, signals.shape[2]).to(x)
        over_time = [f.mean(dim=2) for f in (signals, signals**2, signals * time)]
        return torch.cat([*over_time, others, others**2], dim=1)

    def samples(self, sample: Callable[[int], Tensor]) -> Iterator[Tensor]:
        """A member has as many rows as the table is worth, so that every statistic scatters."""
        rows = int(self.worth)
        pool = sample(max(2 * self._times(rows) * rows, 2000))
        along = self._along(pool)
        along -= along.mean(dim=0)
        for theta in self.surplus.cpu():
            # The pool is finite, and its own scatter must show too.
            chosen = (along @ theta).softmax(dim=0).multinomial(rows - rows**2 // len(pool), True)
            yield pool[None, chosen]

    def complete(self, rows: Batch, copies: Tensor, complete: Callable[[Batch], Tensor]) -> Tensor:
        """A choice between two draws at the tilt's odds goes half way, so the odds are squared."""
        first, second = complete(rows), complete(rows)
        odds = (self._along(first) - self._along(second)) * self.theta.cpu()[copies % len(self)]
        chance = (2 * odds.sum(dim=1, keepdim=True)).sigmoid()
        return first.where(torch.rand_like(chance) < chance, second)

    def _times(self, rows: int) -> int:
        return min(max(AFFORDABLE_CELLS // (rows * self.layout.cells), FEWEST_TIMES), MOST_TIMES)

    def _along(self, x: Tensor) -> Tensor:
        return (self.moments(x) - self.centre.cpu()) @ self.axes.cpu()


def _moderate(theta: Tensor) -> Tensor:
    return theta.renorm(2, 0, STEEPEST)
