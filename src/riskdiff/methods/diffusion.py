"""Algorithm 1 of the paper. `Standard` and `RiskSensitive` differ only in `psi`."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from riskdiff.diffusion.score import Score
from riskdiff.diffusion.sde import SDE
from riskdiff.errors import InputError
from riskdiff.methods.trained import Optim, Trained
from riskdiff.methods.validation import denoising_loss
from riskdiff.models import GenerativeModel, ScoreModel
from riskdiff.networks import Backbone
from riskdiff.observation.batch import Batch, Bounds, Layout
from riskdiff.observation.noise import Noise
from riskdiff.observation.operators import operator_of

V_FLOOR = 0.7
"""The loss weighs a cell less once v(r, t) is under this share of v(0, t)."""

CLIP_MARGIN = 1.0
"""How far outside the trustworthy range a training value may lie, in standard deviations."""

STEPS_PER_ROW = 4
"""The steps that a network needs to memorise its rows grow with their number, so stop before."""


class Diffusion(Trained):
    """A score network, trained by the risk-free loss. On its own it ignores risk.

    It owns the network, the optimiser, the average of the weights, logging and sampling, so a
    subclass overrides only what differs. Override `learnt_score()` to sample with another score.
    """

    model: ScoreModel
    model_class: type[ScoreModel] = ScoreModel
    inputs = 1
    """The channels that the backbone sees, such as 2 for the state and the risks."""
    outputs = 1
    """The channels that the backbone returns."""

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
        self.first_time = sde.time(torch.tensor(sde.sigma_floor)).item()
        channels = {"inputs": self.inputs, "outputs": self.outputs}
        self.hold(
            self.make_model(layout=layout, sde=sde, noise=noise, backbone=backbone, **channels)
        )

    def make_model(self, **arguments: Any) -> GenerativeModel:
        return self.model_class(**arguments)

    def psi(self, risk: Tensor) -> Tensor:
        """The variance that each cell's noise is credited with."""
        return torch.zeros_like(risk)

    def loss(self, batch: Batch) -> Tensor:
        """The training loss. The batch's values and risks are in standardised units."""
        return self.risk_free_loss(self.model.network, batch.x, self.psi(batch.risk))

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

    def validation_loss(self, rows: Batch) -> Tensor | None:
        """The same measure for every score, whatever loss it was trained by."""
        if operator_of(rows):
            return None
        if vars(self.model).keys() & {"solve", "draw", "sample"}:
            return super().validation_loss(rows)  # its score may be of more than a row
        return denoising_loss(self.row_score(), self.sde, self.clipped(rows), self.noise)

    def row_score(self) -> Score:
        return self.score()

    def prepare(self, rows: Batch) -> Batch:
        """Find the range of trustworthy values, and clip the rest so that none swamps the loss."""
        low, high = self._range(rows)
        self.model.low.copy_(low)
        self.model.high.copy_(high)
        return self.clipped(super().prepare(rows))

    def prepare_batch(self, batch: Batch) -> Batch:
        """Widen the range to each batch's own."""
        low, high = self._range(batch)
        self.model.low.copy_(low.minimum(self.model.low.nan_to_num(neginf=torch.inf)))
        self.model.high.copy_(high.maximum(self.model.high.nan_to_num(posinf=-torch.inf)))
        return self.clipped(batch)

    def clipped(self, rows: Batch) -> Batch:
        low, high = self.model.low - CLIP_MARGIN, self.model.high + CLIP_MARGIN
        return rows._replace(x=rows.x.clamp(low, high))

    def _range(self, rows: Batch) -> Bounds:
        return trusted_range(rows) if self.noise.heavy_tailed else Bounds(*rows.x.aminmax(dim=0))

    def default_steps(self, rows: int) -> int:
        return min(self.model.network.backbone.steps, max(500, STEPS_PER_ROW * rows))


class Standard(Diffusion):
    """An ordinary diffusion model, which takes every value for exact."""


def log_normal_levels(x: Tensor) -> Tensor:
    """Draw a noise level for each row as Karras et al. (2022) do, for data of unit scale."""
    return (1.3 * torch.randn_like(x[:, :1]) - 0.5).exp()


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
