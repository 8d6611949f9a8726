"""Algorithm 1 of the paper. `Standard` and `RiskSensitive` differ only in `psi`."""

from collections.abc import Callable

import torch
from torch import Tensor

from riskdiff.diffusion.guidance import guided, reconstruction
from riskdiff.diffusion.score import Score, ScoreNetwork, bounded
from riskdiff.diffusion.sde import SDE
from riskdiff.errors import InputError
from riskdiff.methods.trained import Optim, Trained
from riskdiff.networks import Backbone
from riskdiff.observation.batch import Batch, Bounds, Layout
from riskdiff.observation.noise import Noise

V_FLOOR = 0.7
"""The loss weighs a cell less once v(r, t) is under this share of v(0, t)."""

CLIP_MARGIN = 1.0
"""How far outside the trustworthy range a training value may lie, in standard deviations."""

STEPS_PER_ROW = 4
"""The steps that a network needs to memorise its rows grow with their number, so stop before."""


class Diffusion(Trained):
    """A score network, trained by the risk-free loss. On its own it ignores risk."""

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
        optim: Optim = Optim(),  # noqa: B008
        forced_probability: float = 0.0,
    ) -> None:
        super().__init__(layout, sde, noise, optim)
        if not 0 <= forced_probability <= 1:
            raise InputError(f"method.forced_probability is {forced_probability}; use 0 to 1.")
        self.forced_probability = forced_probability
        self.network = ScoreNetwork(sde, backbone(layout, self.inputs, self.outputs), layout.cells)
        self.first_time = sde.time(torch.tensor(sde.sigma_floor)).item()
        self.register_buffer("low", torch.full((layout.cells,), -torch.inf))
        self.register_buffer("high", torch.full((layout.cells,), torch.inf))

    def psi(self, risk: Tensor) -> Tensor:
        """The variance that each cell's noise is credited with."""
        return torch.zeros_like(risk)

    def loss(self, batch: Batch) -> Tensor:
        return self.risk_free_loss(self.network, batch.x, self.psi(batch.risk))

    def draw_times(self, psi: Tensor) -> Tensor:
        """Line 3: uniform on each row's stability interval or, if forced, on all of [0, 1]."""
        start = self.sde.interval_start(psi).clamp(self.first_time, 1)
        forced = torch.rand_like(start) < self.forced_probability
        start = torch.where(forced, self.first_time, start)
        return start + (1 - start) * torch.rand_like(start)

    def risk_free_loss(self, score: Score, x: Tensor, psi: Tensor) -> Tensor:
        """Eq. 68, ‖η/v + s‖², weighted by v(0, t)². A cell with v = 0 carries no loss."""
        t, eta = self.draw_times(psi), torch.randn_like(x)
        v, v0 = self.sde.v(t, psi), self.sde.v(t)
        error = eta + v * score(self.sde.u(t) * x + v * eta, t)
        return ((v > 0) * error * v0 / v.clamp(min=V_FLOOR * v0)).square().mean()

    def prepare(self, rows: Batch) -> Batch:
        """Find the range of trustworthy values, and clip the rest so that none swamps the loss."""
        low, high = trusted_range(rows) if self.noise.heavy_tailed else rows.x.aminmax(dim=0)
        self.low.copy_(low)
        self.high.copy_(high)
        return rows._replace(x=rows.x.clamp(low - CLIP_MARGIN, high + CLIP_MARGIN))

    def default_steps(self, rows: int) -> int:
        return min(self.network.backbone.steps, max(500, STEPS_PER_ROW * rows))

    def learnt_score(self) -> Score:
        return self.network

    def score(self) -> Score:
        return bounded(self.learnt_score(), self.sde, Bounds(self.low, self.high))

    def score_given(self, evidence: Batch) -> Score:
        score, risk = self.learnt_score(), self.noise.psi(evidence.risk).sqrt()
        conditional = guided(score, reconstruction(score, self.sde, evidence.x, risk))
        exact = evidence.risk == 0
        bounds = Bounds(*(torch.where(exact, evidence.x, edge) for edge in (self.low, self.high)))
        return bounded(conditional, self.sde, bounds)


class Standard(Diffusion):
    """An ordinary diffusion model, which takes every value for exact."""


def trusted_range(rows: Batch) -> Bounds:
    """Each cell's range under heavy-tailed noise: that of its exact values, and the bulk of all.

    The bulk matters where the exact values are few, or are the small or large ones alone.
    """
    exact = rows.risk == 0
    tail = torch.where(exact.float().mean(dim=0, keepdim=True) >= 0.02, 0.05, 0.005)
    rank, ordered = (tail * rows.rows).long(), rows.x.sort(dim=0).values
    low, high = ordered.gather(0, rank), ordered.gather(0, rows.rows - 1 - rank)
    trusted = exact | (low <= rows.x) & (rows.x <= high)
    return Bounds(
        torch.where(trusted, rows.x, torch.inf).amin(dim=0),
        torch.where(trusted, rows.x, -torch.inf).amax(dim=0),
    )
