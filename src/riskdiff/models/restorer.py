"""The model of arrays: one denoiser that is both prior and posterior, under linear evidence."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from riskdiff.diffusion.samplers import Multistep, Sampler
from riskdiff.diffusion.score import Score
from riskdiff.diffusion.sde import SDE
from riskdiff.mixtures.matrix_free import Normal
from riskdiff.models.evidence_channels import CHANNELS, channels
from riskdiff.models.generative import GenerativeModel
from riskdiff.networks import Backbone
from riskdiff.observation.batch import Batch, Bounds, Layout
from riskdiff.observation.noise import Noise

LEAST_SPREAD = 0.01
OWN_ERROR, OWN_SHARE = 0.04, 0.1
"""The network misses even a blank cell: by about so much, and by such a share of the noise that
it learnt through. The measurements are too coarse to show it that."""
LEVELS = (6.0, 3.8, 2.4, 1.5, 0.95, 0.6)
"""The noise levels of an E step, over the posterior's own spread."""


class Restorer(GenerativeModel):
    """From all that is seen of an array, the network names a Gaussian for each cell.

    Bayes' rule then joins that to the diffusion's state and to the evidence. So the result agrees
    with the measurements at any noise level, also one at which the network never learnt.
    """

    def __init__(
        self, layout: Layout, sde: SDE, noise: Noise, backbone: Callable[..., Backbone]
    ) -> None:
        super().__init__(layout, sde, noise)
        self.backbone = backbone(layout, 1 + CHANNELS, 2)
        self.sizes["backbone"] = getattr(self.backbone, "sizes", {})

    def forward(self, state: Batch, seen: Batch) -> Normal:
        """Return the network's Gaussian, which is yet to be joined to either."""
        plain = Normal.standard(state.rows, self.layout.cells, state.x).given_cells(state)
        shown = channels(plain, seen, self.layout.shape)
        level = (2 * shown[:, 1].mean(dim=1, keepdim=True) + 2).sqrt()
        shown = torch.cat([shown[:, :1], plain.mean[:, None], shown[:, 1:]], dim=1)
        mean, spread = self.backbone(shown, level).float().unbind(dim=1)
        # With an exponential, one bad step can widen it to where the loss is flat, for good.
        return Normal(mean, functional.softplus(spread) ** 2 + LEAST_SPREAD**2)

    def belief(self, state: Batch, seen: Batch) -> Normal:
        return self(state, seen).given_cells(state)

    def no_view(self, rows: int) -> Batch:
        nothing = torch.zeros(rows, self.layout.cells, device=self.device)
        return Batch(nothing, nothing + torch.inf)

    def score(self) -> Score:
        return lambda x, t: self.score_given(self.no_view(len(x)))(x, t)

    def score_given(self, evidence: Batch) -> Score:
        def score(x: Tensor, t: Tensor) -> Tensor:
            belief = self.belief(self._state(x, t), evidence)
            return self.sde.score(x, t, belief.mean_given(evidence))

        return score

    def draw_given(self, sampler: Sampler, evidence: Batch, bounds: Bounds | None) -> Tensor:
        return super().draw_given(sampler, self.as_gaussian(evidence), bounds)

    def moments(self, sampler: Sampler, evidence: Batch) -> Batch:
        """One call of the network, with no state."""
        seen = self.as_gaussian(evidence)
        belief = self(self.no_view(seen.rows), seen)
        noise = seen.risk.masked_fill(seen.gaps, torch.nan).nanmedian(dim=1, keepdim=True).values
        least = OWN_ERROR**2 + (OWN_SHARE * noise.nan_to_num().clamp(max=1)) ** 2
        return belief._replace(variance=belief.variance.maximum(least)).moments_given(seen)

    def complete(self, seen: Batch) -> Tensor:
        """Draw from each posterior in a few steps, over the levels at which it is in doubt.

        It ends on a mean, and so leaves out the finest grain. The data hardly tell about that, so
        EM would keep whatever error the network made there, and add to it in each round.
        """
        belief, solver = self(self.no_view(seen.rows), seen), Multistep(len(LEVELS))
        x = belief.draw_given(seen)
        spread = (x - belief.mean_given(seen)).square().mean(dim=1, keepdim=True).sqrt()
        levels = x.new_tensor(LEVELS)
        times = self.sde.time(levels[:, None, None] * spread.clamp(min=LEAST_SPREAD))
        x = self.sde.kernel(x, times[0], torch.randn_like(x))
        x = solver.solve(self.score_given(seen), self.sde, x, times)
        return self.belief(self._state(x, times[-1]), seen).mean_given(seen)

    def _state(self, x: Tensor, t: Tensor) -> Batch:
        return Batch(x / self.sde.u(t), self.sde.sigma(t).expand_as(x))
