"""An M step for whole rows, by a network that also learns to take evidence."""

import torch
from torch import Tensor

from riskdiff.diffusion.score import EXACT
from riskdiff.methods.diffusion import STEPS_PER_ROW
from riskdiff.methods.stage import Group
from riskdiff.methods.stages.denoising_stage import LOG_SIGMA_MEAN, LOG_SIGMA_STD, DenoisingStage
from riskdiff.methods.stages.draws import Draws
from riskdiff.methods.validation import denoising_loss
from riskdiff.models import AmortisedModel
from riskdiff.observation import Batch

LOG_SIGMA_MEAN_GIVEN = 0.0
"""Evidence tells most while the state is vague, so rows that have some train at higher levels."""


class AmortisedStage(DenoisingStage):
    def __init__(
        self, draws: Draws, model: AmortisedModel, guess_weight: float, evidence_share: float
    ) -> None:
        super().__init__(draws, guess_weight, evidence_share)
        self.model, self.layout = model, model.layout

    def groups(self) -> list[Group]:
        return [(self.model.network.parameters(), 1)]

    def default_steps(self, rows: int) -> int:
        """A narrow table is learnt sooner, and then memorised."""
        most = min(self.model.network.backbone.steps, max(500, STEPS_PER_ROW * rows))
        return min(most, max(2000, rows * self.layout.cells // 5))

    def begin(self, steps: int) -> int:
        super().begin(steps)
        self.model.low.copy_(self.draws.x.amin(dim=(0, 1)))
        self.model.high.copy_(self.draws.x.amax(dim=(0, 1)))
        return steps

    def loss(self, batch: Batch) -> Tensor:
        batch = self.draws.of(self.draws.with_lost(batch))
        risk = self._pretended_risk(batch)
        given = risk.isfinite().any(dim=1, keepdim=True)
        centre = torch.where(given, LOG_SIGMA_MEAN_GIVEN, LOG_SIGMA_MEAN)
        sigma = (centre + LOG_SIGMA_STD * torch.randn_like(centre)).exp()
        levels = (sigma**-2 + risk**-2).rsqrt()
        denoised = self.model.denoise(batch.x + levels * torch.randn_like(levels), levels, sigma)
        return (self.weights(batch, sigma) * (1 + sigma**-2) * (denoised - batch.x) ** 2).mean()

    def held_out_loss(self, rows: Batch) -> Tensor:
        model = self.model
        rows = rows.with_cells(rows.x.clamp(model.low - 1, model.high + 1), rows.risk)
        return denoising_loss(model.score(), model.sde, rows, self.noise)

    def _pretended_risk(self, batch: Batch) -> Tensor:
        """Give some rows evidence to practise on: exact, noisy or absent, in random shares."""
        practises, seen_share, exact_share, cut = torch.rand_like(batch.x[:, :1].expand(4, -1, 1))
        cut = 3 * cut  # below 1 in a third of the rows
        chance = torch.rand_like(batch.x)
        for start, stop in self.layout.categories:
            chance[:, start:stop] = chance[:, start, None]
        seen_share = (1.25 * seen_share).clamp(max=1)
        seen = (practises < self.evidence_share) & ~batch.gaps
        if self.layout.is_series:  # Those series practise forecasting.
            variables, hours = self.layout.shape
            hour = torch.linspace(0, 1, hours, device=chance.device).repeat(variables)
            seen &= torch.nn.functional.pad(hour, (0, self.layout.attributes)) < cut
        else:  # Those rows practise `given`, which names few cells.
            few = chance.amin(dim=1, keepdim=True) + 2 * cut / self.layout.cells
            seen_share = torch.where(cut < 1, few, seen_share)
        seen &= chance < seen_share
        exact = chance < seen_share * (3 * exact_share - 1)
        risk = torch.where(exact, EXACT, (torch.randn_like(chance) - 1).exp())
        return torch.where(seen, risk, torch.inf)
