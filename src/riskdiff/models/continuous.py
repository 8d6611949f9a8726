"""The continuous stage: a Gaussian diffusion of a row's measurements, given the rest of it."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from riskdiff.diffusion.guidance.tweedie import conjugate_gradients
from riskdiff.models.ranks import RankGaussian
from riskdiff.models.vocabulary import Vocabulary
from riskdiff.networks import Backbone
from riskdiff.observation.batch import Layout

RIDGE = 1e-5
"""The least variance of the measurements in any direction."""


class Context(NamedTuple):
    """All that stays fixed while a row's free measurements diffuse."""

    cells: Tensor
    """The row in rank-Gaussian space, (rows, cells). A free measurement holds its prior mean."""
    role: Tensor
    """(rows, measurements): 0 where free, 1 where given, and −1 at an atom."""


class ContinuousStage(nn.Module):
    """The network corrects the denoiser of a Gaussian with the measurements' full covariance."""

    numbers: Tensor
    measured: Tensor
    atoms: Tensor
    slopes: Tensor
    variances: Tensor
    axes: Tensor

    def __init__(self, layout: Layout, backbone: Callable[..., Backbone]) -> None:
        super().__init__()
        self.vocabulary, columns = Vocabulary(layout.tokens), layout.tokens
        numbers, measured = (
            [c.cell for c in columns if c.is_number],
            [c for c in columns if c.edges],
        )
        self.register_buffer("numbers", torch.tensor(numbers), persistent=False)
        self.register_buffer("measured", torch.tensor([c.cell for c in measured]), persistent=False)
        atoms = torch.full((len(measured), max(len(c.points) for c in measured)), torch.nan)
        for row, column in zip(atoms, measured, strict=True):
            row[: len(column.points)] = torch.tensor([point[0] for point in column.points])
        self.register_buffer("atoms", atoms, persistent=False)
        self.ranks = RankGaussian(len(numbers))
        self.scaled = {c.cell: c.scaled_by for c in measured if c.scaled_by is not None}
        for cell, category in self.scaled.items():
            scales = torch.tensor([0.0, 1, -torch.inf, torch.inf]).repeat(len(columns[category]), 1)
            self.register_buffer(f"scales_{cell}", scales)
        self.register_buffer("slopes", torch.zeros(layout.cells + 1, len(measured)))
        self.register_buffer("variances", torch.ones(len(measured)))
        self.register_buffer("axes", torch.eye(len(measured)))
        self.backbone = backbone(layout, 3, 1)

    def fit(self, x: Tensor, weights: Tensor, trusted: Tensor, rows: int) -> None:
        """Learn the space and the Gaussian from draws of `rows` rows with `trusted` cells."""
        at_atom = torch.zeros_like(trusted)
        at_atom[:, self.measured] = self.at_atom(x)
        for cell, category in self.scaled.items():
            levels, scales = self.vocabulary.nearest(category, x), self.get_buffer(f"scales_{cell}")
            for level in levels[~at_atom[:, cell]].unique():
                own = (levels == level) & ~at_atom[:, cell]
                values = x[own & trusted[:, cell] if trusted[own, cell].sum() > 4 else own, cell]
                spread = values.std(correction=0).clamp(min=1e-9)
                scales[level] = torch.stack([values.mean(), spread, values.min(), values.max()])
        standard = self._standardised(x)
        for i, cell in enumerate(self.numbers.tolist()):
            kept = ~at_atom[:, cell]
            self.ranks.fit(
                i, standard[kept, cell], weights[kept], round(rows * kept.float().mean().item())
            )
        z, free = self.encode(x), ~at_atom[:, self.measured]
        design, target = self._design(z, ~free).double(), (z[:, self.measured] * free).double()
        weighted = design.T * weights
        ridge = 1e-3 * torch.eye(len(weighted)).to(design) * weights.sum()
        slopes = torch.linalg.solve(weighted @ design + ridge, weighted @ target)
        residual = (target - design @ slopes) * free * weights.sqrt()[:, None]
        residual /= (weights @ free.to(weights)).clamp(min=1).sqrt()
        variances, axes = torch.linalg.eigh(residual.T @ residual)
        self.slopes.copy_(slopes)
        self.variances.copy_(variances.clamp(min=RIDGE))
        self.axes.copy_(axes)

    def at_atom(self, x: Tensor) -> Tensor:
        return (x[:, self.measured, None] == self.atoms).any(dim=2)

    def encode(self, x: Tensor) -> Tensor:
        """Return rows in rank-Gaussian space, with ties between measurements broken at random."""
        z, ties = self._standardised(x), torch.full_like(x, 0.5)
        ties[:, self.measured] = torch.rand_like(x[:, self.measured]) * ~self.at_atom(x)
        z[:, self.numbers] = self.ranks(z[:, self.numbers], ties[:, self.numbers])
        return z

    def decode(self, measurements: Tensor, x: Tensor) -> Tensor:
        """Return the measurements as the codec has them, given the levels in `x`."""
        z = x.index_copy(1, self.measured, measurements)
        z[:, self.numbers] = self.ranks.invert(z[:, self.numbers])
        for cell in self.scaled:
            centre, spread, low, high = self._scales(cell, x)
            z[:, cell] = (centre + spread * z[:, cell]).clamp(low, high)
        return z[:, self.measured]

    def context(self, z: Tensor, at_atom: Tensor, given: Tensor) -> Context:
        """Centre each free measurement on its Gaussian mean, given all that is known."""
        mean, known = self._design(z, at_atom) @ self.slopes, z[:, self.measured]
        given, covariance = given & ~at_atom, self.axes * self.variances @ self.axes.T
        weights = conjugate_gradients(
            lambda w: given * (w @ covariance + 0.01 * w), given * (known - mean), 6
        )
        mean = mean + weights @ covariance
        cells = z.index_copy(1, self.measured, known.where(given | at_atom, mean))
        return Context(cells, given.float() - at_atom.float())

    def forward(self, state: Tensor, sigma: Tensor, context: Context) -> tuple[Tensor, Tensor]:
        """Return E[z₀ | state = z₀ + σ·η], and the Gaussian's standard deviation around it."""
        free, mean = context.role == 0, context.cells[:, self.measured]
        along = ((state - mean) * free) @ self.axes
        total = self.variances + sigma**2
        gaussian = mean + (along * self.variances / total) @ self.axes.T * free
        whitened = (along * total.rsqrt()) @ self.axes.T * free
        spread = ((sigma**2 * self.variances / total) @ self.axes.T.square()).sqrt()
        channels = torch.zeros_like(context.cells)[:, None].repeat(1, 3, 1)
        channels[:, 0] = context.cells
        channels[:, :, self.measured] = torch.stack([gaussian, whitened, 2 * context.role], dim=1)
        correction = self.backbone(channels, sigma.log() / 4)[:, 0, self.measured]
        return gaussian + spread * correction * free, spread

    def _design(self, z: Tensor, at_atom: Tensor) -> Tensor:
        """What the Gaussian's mean is linear in: the discrete cells, and which are at an atom."""
        discrete = z.index_copy(1, self.measured, at_atom.to(z))
        return torch.cat([discrete, torch.ones_like(z[:, :1])], dim=1)

    def _standardised(self, x: Tensor) -> Tensor:
        """Put each number on the scale of its category, where it has one."""
        standard = x.clone()
        for cell in self.scaled:
            centre, spread, low, high = self._scales(cell, x)
            standard[:, cell] = (x[:, cell].clamp(low, high) - centre) / spread
        return standard

    def _scales(self, cell: int, x: Tensor) -> Tensor:
        return self.get_buffer(f"scales_{cell}")[self.vocabulary.nearest(self.scaled[cell], x)].T
