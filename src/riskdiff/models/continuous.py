"""The continuous stage: a Gaussian diffusion of a row's measurements, given the rest of it."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from riskdiff.diffusion.samplers import Sampler
from riskdiff.diffusion.sde import SDE
from riskdiff.models.ranks import RankGaussian
from riskdiff.models.vocabulary import Vocabulary
from riskdiff.networks import Backbone
from riskdiff.observation.batch import Layout

RIDGE = 1e-5
"""The least variance of the measurements in any direction."""
SELDOM_EXACT = 0.25
"""With a smaller share of exact cells, noise hides a column's shape."""
GROUPS = 16
"""The patterns of given measurements in a training batch."""
MOST_ENTRIES = 2**23
"""Of the covariances that are held at once, where each row has its own."""


class Context(NamedTuple):
    """All that stays fixed while the free measurements diffuse.

    The rows come in equal groups, each of which shares one Gaussian.
    """

    cells: Tensor
    """The row in rank-Gaussian space, (rows, cells). A free measurement holds its Gaussian mean."""
    role: Tensor
    """(rows, measurements): 0 where free, 1 where given, and −1 at an atom."""
    variances: Tensor
    axes: Tensor
    """Of each group's Gaussian: (groups, 1, measurements) and (groups, measurements, the same)."""

    def grouped(self, values: Tensor) -> Tensor:
        """A single row stands for them all."""
        return values.view(min(len(self.axes), len(values)), -1, values.shape[1])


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
            exact = kept & trusted[:, cell]
            hidden = exact.sum() < SELDOM_EXACT * kept.sum()
            # Only exact values have the column's fine grain, such as round prices.
            used = exact if not hidden and _alike(standard[:, cell], exact, kept) else kept
            count = round(rows * used.float().mean().item())
            self.ranks.fit(i, standard[used, cell], weights[used], count)
            # Noise hides a column's own shape. Its draws then have the mixture's, which is linear.
            if hidden:
                self.ranks.keep_linear(i)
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

    def context(self, z: Tensor, at_atom: Tensor, given: Tensor | None = None) -> Context:
        """Condition the Gaussian on the measurements `given` in each group of rows."""
        mean, known = self._design(z, at_atom) @ self.slopes, z[:, self.measured]
        variances, axes, role = self.variances[None], self.axes[None], -at_atom.to(z)
        if given is not None:
            gain, variances, axes = self._conditioned(given)
            seen = given.repeat_interleave(len(z) // len(given), dim=0) & ~at_atom
            offsets = (seen * (known - mean)).view(len(given), -1, known.shape[1])
            mean, role = mean + (offsets @ gain).flatten(0, 1), role + seen
        cells = z.index_copy(1, self.measured, mean.where(role == 0, known))
        return Context(cells, role, variances[:, None], axes)

    def forward(self, state: Tensor, sigma: Tensor, context: Context) -> tuple[Tensor, Tensor]:
        """Return E[z₀ | state = z₀ + σ·η], and the Gaussian's standard deviation around it."""
        return self.denoiser(context)(state, sigma)

    def denoiser(self, context: Context) -> Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]:
        """Return `forward`, with all done that need not be repeated. Rows may share one σ."""
        free, mean = (context.role == 0).to(context.cells), context.cells[:, self.measured]
        variances, axes, grouped = context.variances, context.axes, context.grouped
        fixed = torch.stack([context.cells, *2 * [torch.zeros_like(context.cells)]], dim=1)
        fixed[:, 2, self.measured] = 2 * context.role
        places = torch.cat([self.measured, fixed.shape[2] + self.measured])

        def denoise(state: Tensor, sigma: Tensor) -> tuple[Tensor, Tensor]:
            noise = grouped(sigma) ** 2
            along, total = grouped((state - mean) * free) @ axes, variances + noise
            gaussian = mean.addcmul((along * (variances / total) @ axes.mT).flatten(0, 1), free)
            whitened = (along * total.rsqrt() @ axes.mT).flatten(0, 1) * free
            spread = (noise * variances / total @ axes.mT.square()).sqrt()
            spread = spread.expand_as(along).flatten(0, 1)
            seen = torch.cat([gaussian, whitened], dim=1).to(fixed)
            channels = fixed.flatten(1).scatter(1, places.expand_as(seen), seen).view_as(fixed)
            output = self.backbone(channels, (sigma.log() / 4).expand(len(state), 1))[:, 0]
            correction = output.gather(1, self.measured.expand_as(mean))
            return gaussian.addcmul(spread * free, correction), spread

        return denoise

    def draw(self, sampler: Sampler, sde: SDE, x: Tensor, free: Tensor, noise: Tensor) -> Tensor:
        """Return the rows with their `free` measurements drawn from `noise`, given all the rest."""
        at_atom = self.at_atom(x) & ~free
        given = ~free & ~at_atom
        alike, most = (given == given[0]).all(), max(1, MOST_ENTRIES // self.axes.numel())
        if not alike and len(x) > most:
            parts = zip(x.split(most), free.split(most), noise.split(most), strict=True)
            return torch.cat([self.draw(sampler, sde, *part) for part in parts])
        groups = given[: 1 if alike else None] if given.any() else None
        context = self.context(self.encode(x), at_atom, groups)
        mean, grouped, axes = context.cells[:, self.measured], context.grouped, context.axes
        variances = context.variances.expand_as(grouped(mean)).flatten(0, 1)[: 1 if alike else None]

        denoise, all_free = self.denoiser(context), bool(free.all())

        def in_cells(along: Tensor) -> Tensor:
            return mean + (grouped(along) @ axes.mT).flatten(0, 1)

        def score(along: Tensor, t: Tensor) -> Tensor:
            """Along the Gaussian's axes. A cell that is not free follows the Gaussian alone."""
            sigma, state = sde.sigma(t := t[:1]), along / sde.u(t)
            denoised = denoise(in_cells(state), sigma)[0]
            if not all_free:
                gaussian = in_cells(state * (variances / (variances + sigma**2)))
                denoised = denoised.where(free, gaussian)
            return sde.score(along, t, (grouped(denoised - mean) @ axes).flatten(0, 1))

        along = sampler.near_gaussian(score, sde, noise, variances)
        drawn = self.decode(in_cells(along), x)
        return x.index_copy(1, self.measured, drawn.where(free, x[:, self.measured]))

    def _conditioned(self, given: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return each pattern's regression on its given cells, and the covariance that is left."""
        which = slice(None)
        if len(given) > GROUPS:
            given, which = given.unique(dim=0, return_inverse=True)
        covariance = (self.axes * self.variances @ self.axes.T).double()
        seen, hidden = given[..., None], ~given[..., None]
        among = covariance * (seen & seen.mT) + torch.where(given, RIDGE, 1).diag_embed()
        gain = torch.linalg.solve_ex(among, covariance * seen).result
        left = (covariance - covariance @ gain) * (hidden & hidden.mT)
        # A given cell keeps an axis of its own, since no other has a variance below zero.
        variances, axes = torch.linalg.eigh(left - given.to(left).diag_embed())
        gain, variances, axes = (part.float()[which] for part in (gain, variances, axes))
        return gain, variances.clamp(min=RIDGE), axes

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


def _alike(values: Tensor, some: Tensor, every: Tensor) -> bool:
    """Whether `some` of the values have about the mean of them all, and nearly their range."""
    if not some.any():
        return False
    part, whole = values[some], values[every]
    beyond = (whole < part.min()) | (whole > part.max())
    near = (part.mean() - whole.mean()).abs() <= 0.05 * whole.std()
    return bool(near and beyond.float().mean() < 0.02)
