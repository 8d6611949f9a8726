"""A score network, conditioned by guidance."""

from collections.abc import Callable

import torch
from torch import Tensor

from riskdiff.diffusion.guidance import guided, reconstruction
from riskdiff.diffusion.score import Score, ScoreNetwork, bounded
from riskdiff.diffusion.sde import SDE
from riskdiff.models.generative import GenerativeModel
from riskdiff.networks import Backbone
from riskdiff.observation.batch import Batch, Bounds, Layout
from riskdiff.observation.noise import Noise
from riskdiff.observation.operators import operator_of

REACH = 4.0
"""How far from a measurement its true value may lie, in units of its risk."""


class ScoreModel(GenerativeModel):
    """Samples stay between `low` and `high`, the range of the training rows."""

    inputs = 1
    outputs = 1
    """The backbone's channels: the state's, and on the way in any context as well."""

    low: Tensor
    high: Tensor

    def __init__(
        self,
        layout: Layout,
        sde: SDE,
        noise: Noise,
        backbone: Callable[..., Backbone],
        inputs: int | None = None,
        outputs: int | None = None,
    ) -> None:
        super().__init__(layout, sde, noise)
        network = backbone(layout, inputs or self.inputs, outputs or self.outputs)
        self.network = ScoreNetwork(sde, network, layout.cells)
        self.sizes["backbone"] = getattr(network, "sizes", {})
        self.register_buffer("low", torch.full((layout.cells,), -torch.inf))
        self.register_buffer("high", torch.full((layout.cells,), torch.inf))

    def learnt_score(self) -> Score:
        return self.network

    def score(self) -> Score:
        return bounded(self.learnt_score(), self.sde, Bounds(self.low, self.high))

    def score_given(self, evidence: Batch) -> Score:
        return self.conditioned(self.learnt_score(), evidence)

    def conditioned(self, score: Score, evidence: Batch) -> Score:
        risk = self.noise.psi(evidence.risk).sqrt()
        if operator := operator_of(evidence):
            guide = reconstruction(score, self.sde, evidence.x, risk, operator.measure)
            return bounded(guided(score, guide), self.sde, Bounds(self.low, self.high))
        conditional = guided(score, reconstruction(score, self.sde, evidence.x, risk))
        exact = evidence.risk == 0
        edges = (torch.where(exact, evidence.x, edge) for edge in self.bounds_given(evidence))
        return bounded(conditional, self.sde, Bounds(*edges))

    def bounds_given(self, evidence: Batch) -> Bounds:
        """The training range, widened to all that a measurement allows."""
        reach = REACH * evidence.risk
        # Under heavy tails, a value far outside is more likely thrown there than true.
        measured = ~evidence.gaps & ((evidence.risk == 0) | (not self.noise.heavy_tailed))
        return Bounds(
            torch.where(measured, self.low.minimum(evidence.x - reach), self.low),
            torch.where(measured, self.high.maximum(evidence.x + reach), self.high),
        )
