"""The continuous stage: a Gaussian diffusion of a row's measurements, given the rest of it."""

import math
from collections.abc import Callable
from copy import deepcopy
from typing import NamedTuple

import torch
from torch import Tensor, nn

from riskdiff.diffusion.samplers import Sampler
from riskdiff.diffusion.sde import SDE
from riskdiff.models.ranks import RankGaussian
from riskdiff.models.vocabulary import Vocabulary
from riskdiff.networks import Backbone
from riskdiff.newer_weights import added_in_format_3
from riskdiff.observation.batch import Layout

RIDGE = 1e-5
"""The least variance of the measurements in any direction."""
STRAIGHTNESS = (0.0, 0.5, 1.0)
"""The blends of rank-Gaussian and plain values that are tried."""
NEIGHBOURS = 20
GROUPS = 16
"""The patterns of given measurements in a training batch."""
MOST_ENTRIES = 2**23
"""Of the Gaussians' axes that are held at once, where each row has its own."""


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
    """Of each group's Gaussian: (groups, 1, axes) and (groups, measurements, axes)."""

    def gaussian(self, mean: Tensor, noise: Tensor) -> Tensor:
        """Turn standard normal `noise` into draws of the Gaussian."""
        return mean + (self.grouped(noise) * self.variances.sqrt() @ self.axes.mT).flatten(0, 1)

    def grouped(self, values: Tensor) -> Tensor:
        """A single row stands for them all."""
        return values.view(min(len(self.axes), len(values)), -1, values.shape[1])


class ContinuousModel(nn.Module):
    """The network corrects the denoiser of a Gaussian with the measurements' full covariance."""

    numbers: Tensor
    measured: Tensor
    atoms: Tensor
    slopes: Tensor
    variances: Tensor
    axes: Tensor
    is_fitted: Tensor
    is_corrected: Tensor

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
        self.register_buffer("is_fitted", torch.tensor(False))
        self.register_buffer("is_corrected", torch.tensor(False))  # If not, the network is unused.
        added_in_format_3(self, is_fitted=torch.tensor(True), is_corrected=torch.tensor(True))

    def fit_ranks(self, x: Tensor, weights: Tensor, rows: int) -> None:
        """Learn each number's marginal from weighted draws of so many rows."""
        kept = torch.ones_like(x, dtype=torch.bool)
        kept[:, self.measured] = ~self.at_atom(x)
        for cell, category in self.scaled.items():
            levels, scales = self.vocabulary.nearest(category, x), self.get_buffer(f"scales_{cell}")
            for level in levels[kept[:, cell]].unique():
                own = (levels == level) & kept[:, cell]
                values, shares = x[own, cell], weights[own, cell] / weights[own, cell].sum()
                mean = shares @ values
                spread = (shares @ (values - mean) ** 2).sqrt().clamp(min=1e-9)
                scales[level] = torch.stack([mean, spread, values.min(), values.max()])
        standard = self._standardised(x)
        for i, cell in enumerate(self.numbers.tolist()):
            used = kept[:, cell]
            count = round(min(rows, len(x)) * used.float().mean().item())
            self.ranks.fit(i, standard[used, cell], weights[used, cell], count)

    def straighten(self, x: Tensor, weights: Tensor) -> None:
        """Move the space toward the plain values, as far as these distinct rows grow likelier.

        Ranks suit skewed columns. But they bend a linear relation, and stretch additive noise.
        The Gaussian must be fitted again afterwards.
        """
        ranked, tried = deepcopy(self.ranks.state_dict()), []
        columns = torch.isin(self.numbers, self.measured).nonzero()[:, 0].tolist()
        for share in STRAIGHTNESS:
            self.ranks.load_state_dict(ranked)
            for column in columns if share else ():
                self.ranks.straighten(column, share)
            self.fit_gaussian(x, weights)
            tried.append((self._neighbour_likelihood(x), deepcopy(self.ranks.state_dict())))
        self.ranks.load_state_dict(max(tried, key=lambda pair: pair[0])[1])

    def _neighbour_likelihood(self, x: Tensor) -> float:
        """The mean log-density of a row by its nearest neighbours, up to a constant.

        Like the network, it is local and sees the rows whitened by the Gaussian.
        """
        z, at_atom = self.encode(x), self.at_atom(x)
        offsets = (z[:, self.measured] - self._design(z, at_atom) @ self.slopes) * ~at_atom
        white = offsets @ self.axes / self.variances.sqrt()
        radius = torch.cdist(white, white).kthvalue(min(NEIGHBOURS, len(x))).values.clamp(min=1e-3)
        free = z[:, self.measured].masked_fill(at_atom, torch.nan)
        spacings = free.nanquantile(torch.linspace(0.02, 0.98, 25).to(z), dim=0).diff(dim=0)
        jacobian = spacings.nan_to_num(1).clamp(min=1e-4).log().mean(dim=0).sum()
        volume = self.variances.log().sum() / 2 + len(self.measured) * radius.log().mean()
        return (jacobian - volume).item()

    def fit_gaussian(self, x: Tensor, weights: Tensor) -> None:
        self.is_fitted.fill_(True)
        z, free = self.encode(x), ~self.at_atom(x)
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

    def context(
        self, z: Tensor, at_atom: Tensor, given: Tensor | None = None, rank: int | None = None
    ) -> Context:
        """Condition the Gaussian on the measurements `given` in each group of rows.

        If no group has more than `rank` others, it needs only so many axes.
        """
        mean, known = self._design(z, at_atom) @ self.slopes, z[:, self.measured]
        variances, axes, role = self.variances[None], self.axes[None], -at_atom.to(z)
        if given is not None:
            gain, variances, axes = self._conditioned(given, rank)
            seen = given.repeat_interleave(len(z) // len(given), dim=0) & ~at_atom
            offsets = (seen * (known - mean)).view(len(given), -1, known.shape[1])
            mean, role = mean + (offsets @ gain @ axes.mT).flatten(0, 1), role + seen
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
        shares = axes.mT.square()

        def denoise(state: Tensor, sigma: Tensor) -> tuple[Tensor, Tensor]:
            noise = grouped(sigma) ** 2
            along, total = grouped((state - mean) * free) @ axes, variances + noise
            gaussian = mean.addcmul((along * (variances / total) @ axes.mT).flatten(0, 1), free)
            whitened = (along * total.rsqrt() @ axes.mT).flatten(0, 1) * free
            spread = (noise * variances / total @ shares).sqrt()
            spread = spread.expand_as(grouped(mean)).flatten(0, 1)
            seen = torch.cat([gaussian, whitened], dim=1).to(fixed)
            channels = fixed.flatten(1).scatter(1, places.expand_as(seen), seen).view_as(fixed)
            output = self.backbone(channels, (sigma.log() / 4).expand(len(state), 1))[:, 0]
            correction = output.gather(1, self.measured.expand_as(mean))
            return gaussian.addcmul(spread * free, correction), spread

        return denoise

    def draw(self, sampler: Sampler, sde: SDE, x: Tensor, free: Tensor, noise: Tensor) -> Tensor:
        """Return the rows with their `free` measurements drawn from `noise`, given all the rest."""
        given = ~free & ~self.at_atom(x)
        if (given == given[0]).all():
            pattern = torch.zeros(len(x), dtype=torch.long, device=x.device)
        else:
            pattern = given.unique(dim=0, return_inverse=True)[1]
        # The copies of a row share its Gaussian, so they go side by side.
        copies, rank = math.gcd(*pattern.bincount().tolist()), int((~given).sum(dim=1).max())
        size, drawn = copies * max(1, MOST_ENTRIES // (rank * given.shape[1])), x.clone()
        for at in pattern.argsort(stable=True).split(size):
            groups = given[at[::copies]] if given.any() else None
            at_atom = ~free[at] & ~given[at]
            context = self.context(self.encode(x[at]), at_atom, groups, rank)
            z = self._solve(sampler, sde, context, free[at], noise[at, :rank])
            drawn[at] = self._with_drawn(x[at], free[at], z)
        return drawn

    def _solve(
        self, sampler: Sampler, sde: SDE, context: Context, free: Tensor, noise: Tensor
    ) -> Tensor:
        mean, grouped, axes = context.cells[:, self.measured], context.grouped, context.axes
        if not self.is_corrected:
            return context.gaussian(mean, noise)
        variances = context.variances.expand_as(grouped(noise)).flatten(0, 1)
        variances = variances[: 1 if len(axes) == 1 else None]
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

        return in_cells(sampler.near_gaussian(score, sde, noise, variances))

    def _with_drawn(self, x: Tensor, free: Tensor, z: Tensor) -> Tensor:
        drawn = self.decode(z, x)
        return x.index_copy(1, self.measured, drawn.where(free, x[:, self.measured]))

    def _conditioned(self, given: Tensor, rank: int | None) -> tuple[Tensor, Tensor, Tensor]:
        """Return each pattern's regression on its given cells, along the axes that they leave.

        The other cells keep their block of the precision, so only that block is decomposed.
        """
        which = slice(None)
        if len(given) > GROUPS:
            given, which = given.unique(dim=0, return_inverse=True)
        precision = self.axes.double() / (self.variances + RIDGE) @ self.axes.double().T
        spare, cells = (part[:, :rank] for part in given.to(torch.uint8).sort(stable=True))
        pull = precision[cells] * (1 - spare[..., None])
        block = pull.gather(2, cells[:, None].expand(-1, cells.shape[1], -1)) * (1 - spare[:, None])
        # A given cell that fills up the block keeps an axis of its own, the only one below zero.
        precisions, within = torch.linalg.eigh(block - spare.diag_embed())
        gain = pull.mT @ (within / -precisions[:, None])
        axes = torch.zeros_like(gain).scatter(1, cells[..., None].expand_as(within), within)
        gain, variances, axes = (part.float()[which] for part in (gain, 1 / precisions, axes))
        return gain, (variances - RIDGE).clamp(min=RIDGE), axes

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
