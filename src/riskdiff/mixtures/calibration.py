"""What rows say about their own errors: by what factor they are off, and how many are blunders."""

from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from riskdiff.mixtures.factors import FactorAnalysers, Latent
from riskdiff.mixtures.gibbs import State
from riskdiff.observation import Batch, Observation
from riskdiff.observation.kinds import Blunders, Lopsided

FIRST_RATE, LEAST_RATE, MOST_RATE = 0.03, 0.001, 0.2


class Calibration(nn.Module):
    """A factor on the errors and a rate of blunders for each column, learnt beside a mixture."""

    def __init__(self, columns: Tensor, learn_factors: bool) -> None:
        """`columns` numbers the cells so that those of one column share a number."""
        super().__init__()
        self.columns, count = columns, int(columns.max()) + 1
        self.log_factor = nn.Parameter(torch.zeros(count), requires_grad=learn_factors)
        self.logit_rate = nn.Parameter(torch.full((count,), FIRST_RATE).logit())

    @property
    def factors(self) -> Tensor:
        return self.log_factor.detach().exp()

    @property
    def rates(self) -> Tensor:
        return self.logit_rate.detach().sigmoid().clamp(LEAST_RATE, MOST_RATE)

    def forward(self, rows: Batch) -> Batch:
        """Return the rows with the errors as they are now thought to be."""
        factor, kinds = self.factors[self.columns], []
        for kind in rows.kinds:
            if isinstance(kind, Lopsided):
                kind = replace(kind, up=kind.up * factor, down=kind.down * factor)
            if isinstance(kind, Blunders):
                kind = replace(kind, rate=(kind.rate > 0) * self.rates[self.columns])
            kinds.append(kind)
        return Observation(rows.x, rows.risk * factor, tuple(kinds), rows.weight)

    def log_likelihood(self, rows: Batch, state: State) -> Tensor:
        """Return each row's terms of the complete likelihood that depend on these parameters."""
        seen, value, total = state.seen, rows.x, torch.zeros_like(rows.x[:, 0])
        for kind in rows.kinds:
            if isinstance(kind, Lopsided):
                value = kind.value.where(kind.up + kind.down > 0, value)
            if isinstance(kind, Blunders):
                logit = self.logit_rate[self.columns].expand_as(value)
                surprise = binary_cross_entropy_with_logits(
                    logit, seen.gaps.float(), reduction="none"
                )
                total = total - (surprise * (kind.rate > 0)).sum(dim=1)
        if not self.log_factor.requires_grad:
            return total
        # The view already holds the factors. This ratio is 1, and carries their gradient.
        ratio = (self.log_factor.exp() / self.factors)[self.columns].where(_noisy(seen), 1)
        risk = (seen.risk.nan_to_num(posinf=1) * ratio).masked_fill(seen.gaps, torch.inf)
        component = FactorAnalysers(*(field.detach() for field in state.component))
        return total + component.condition(seen.with_cells(value.lerp(seen.x, ratio), risk))[0]

    def divergence(self) -> Tensor:
        """A standard normal prior on the logarithms keeps factors in place that nothing tells."""
        return self.log_factor.square().sum() / 2

    @torch.no_grad()
    def information(self, state: State, chosen: Tensor) -> Tensor:
        """Return each column's Fisher information about its log factor.

        A wider true spread within a component explains as much as wider errors do, unless errors
        differ between its rows. Only what such a spread cannot explain is counted.
        """
        seen, latent = state.seen, Latent(state.component, state.seen)
        total = torch.zeros_like(self.log_factor)
        for cell in _noisy(seen).any(dim=0).nonzero()[:, 0]:
            variance = seen.risk[:, cell] ** 2
            of_spread = 1 / (latent.predict(cell.expand(seen.rows))[1] + variance)
            of_factor = 2 * variance.nan_to_num(posinf=0) * of_spread
            products = torch.stack([of_factor**2, of_factor * of_spread, of_spread**2], dim=1)
            sums = products.new_zeros(int(chosen.max()) + 1, 3).double()
            own, shared, other = sums.index_add(0, chosen, products.double()).T
            total[self.columns[cell]] += (own - shared**2 / (other + 1e-30)).sum().clamp(min=0) / 2
        return total


def _noisy(seen: Batch) -> Tensor:
    return (seen.risk > 0) & ~seen.gaps
