"""What the stages that train a diffusion on the completed rows share."""

from functools import cached_property

import torch
from torch import Tensor

from riskdiff.methods.stages.draws import DrawingStage, Draws
from riskdiff.methods.stages.trust import BalancedTrust, trust
from riskdiff.networks.backbone import full_precision
from riskdiff.observation import Batch
from riskdiff.seeds import seeded

LOG_SIGMA_MEAN, LOG_SIGMA_STD = -1.2, 1.3
"""Training draws its noise levels from this log-normal, as Karras et al. (2022) do."""
FITTED_ROWS = 200_000
"""The most completed rows that a closed form is fitted to."""


class DenoisingStage(DrawingStage):
    name = "continuous"
    stretches = compiles = True
    most_favour = 0.0
    """How many times more than its share a well measured row may be trained on."""

    def __init__(self, draws: Draws, guess_weight: float, evidence_share: float) -> None:
        super().__init__(draws)
        self.guess_weight, self.evidence_share = guess_weight, evidence_share

    def begin(self, steps: int) -> int:
        self.draws.complete(steps)
        vars(self).pop("_balanced", None)
        return steps

    def diffused(self, rows: Batch) -> Batch:
        """Return the cells that diffuse, in the space in which they do."""
        return rows

    @torch.compiler.disable  # Its first call fits the weights.
    def weights(self, rows: Batch, sigma: Tensor) -> Tensor:
        """Of `diffused` training rows."""
        return self._balanced(rows, sigma) if self.draws.is_started else self.trust(rows, sigma)

    def trust(self, rows: Batch, sigma: Tensor) -> Tensor:
        weight = trust(rows.risk, sigma, self.guess_weight).clamp(min=1e-9)
        return weight / weight.mean()

    @cached_property
    def _balanced(self) -> BalancedTrust:
        with torch.no_grad(), full_precision(self.draws.x), seeded("trust"):
            rows = self.diffused(self.draws.some(FITTED_ROWS))
            return BalancedTrust(rows, self.guess_weight, self.most_favour)
