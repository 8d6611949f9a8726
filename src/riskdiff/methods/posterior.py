"""Our method, which learns from every cell. docs/posterior.md derives it."""

from typing import Any

import torch
from torch import Tensor

from riskdiff.diffusion.score import EXACT
from riskdiff.errors import InputError
from riskdiff.methods.bootstrap import ensemble_size
from riskdiff.methods.diffusion import Diffusion
from riskdiff.models import AmortisedModel, Cascade, GenerativeModel
from riskdiff.observation import Batch, Evidence
from riskdiff.observation.noise import Gaussian

LOG_SIGMA_MEAN, LOG_SIGMA_STD = -1.2, 1.3
"""Training draws its noise levels from this log-normal, as Karras et al. (2022) do."""

LOG_SIGMA_MEAN_GIVEN = 0.0
"""Evidence tells most while the state is vague, so rows that have some train at higher levels."""

LEAST_MEAN_TRUST = 0.02
"""Caps the weight of a measurement in a cell that hardly any row has measured."""

MOST_DRAWS = 32
MOST_CELLS = 2**23
"""Each row gets `MOST_DRAWS` draws, or fewer if they would hold more than `MOST_CELLS` in all."""


class Posterior(Diffusion):
    """A mixture draws clean rows from each row's posterior, and a network learns from the draws.

    The network takes a noise level for each cell, so it also denoises given any evidence.
    """

    sees_gaps = sees_kinds = True
    model: AmortisedModel
    inputs = 3
    few_cells = 100
    """Up to so many, three mixtures are cheap enough."""
    sigmas: Tensor
    mean_trust: Tensor

    def __new__(cls, *args: Any, **options: Any) -> "Posterior":
        """A layout with tokens gets the cascade or, if it runs over time, the model of records."""
        from riskdiff.methods.cascade import CascadePosterior
        from riskdiff.methods.records import RecordPosterior

        layout = args[0] if args else options.get("layout")
        cascades = (
            cls is Posterior and layout and layout.tokens and options.get("cascade") is not False
        )
        staged = RecordPosterior if layout and len(layout.shape) == 2 else CascadePosterior
        return super().__new__(staged if cascades else cls, *args, **options)

    def __init__(
        self,
        *args: Any,
        mixtures: int | None = None,
        components: int | None = None,
        factors: int | None = None,
        mixture_steps: int | None = None,
        guess_weight: float = 0.03,
        evidence_share: float = 0.3,
        cascade: bool | None = None,
        discrete_steps: int | None = None,
        discrete_width: int | None = None,
        ensemble: int | None = None,
        **kwargs: Any,
    ) -> None:
        counts = mixtures, components, factors, mixture_steps, discrete_steps, discrete_width
        if any(n is not None and n < 1 for n in counts):
            raise InputError(
                "method.mixtures, components, factors, mixture_steps, discrete_steps and "
                "discrete_width must be at least 1."
            )
        if not (0 <= guess_weight <= 1 and 0 <= evidence_share <= 1):
            raise InputError("method.guess_weight and method.evidence_share must be from 0 to 1.")
        self.mixture_sizes = {"components": components, "factors": factors}
        self.discrete_steps, self.discrete_width = discrete_steps, discrete_width
        super().__init__(*args, **kwargs)
        self.ensemble = ensemble_size(ensemble)
        if self.ensemble and not isinstance(self.model, Cascade):
            raise InputError("An ensemble needs the cascade: a table, and no method.cascade=false.")
        cells = self.layout.cells
        self.mixtures = mixtures or (3 if cells <= self.few_cells else 1)
        self.mixture_steps = mixture_steps
        self.guess_weight = guess_weight
        self.evidence_share = evidence_share
        # Each cell's trust, averaged over the training rows, on a grid of noise levels.
        self.register_buffer("sigmas", torch.logspace(-2.5, 1, 64), persistent=False)
        self.register_buffer("mean_trust", torch.ones(64, cells), persistent=False)

    def steps_of_mixture(self, rows: Batch) -> int:
        """A small table is learnt sooner, and a wide one costs more in each step."""
        affordable = min(1000, 30_000 // self.layout.cells, rows.x.numel() // 5)
        return self.mixture_steps or max(400, affordable)

    def make_model(self, **arguments: Any) -> GenerativeModel:
        return AmortisedModel(**arguments | self.mixture_sizes)

    def prepare(self, rows: Batch) -> Batch:
        """Return copies of the rows, each with fresh draws in place of its damaged cells."""
        self.prepared = True
        damaged = rows.risk.any(dim=1)
        if not damaged.any():
            if not isinstance(self.noise, Gaussian):  # `score_given` needs it for new rows.
                self.model.mixture.fit(rows, self.noise, self.steps_of_mixture(rows))
            return rows.with_cells(*super().prepare(rows))
        self.weigh_cells(rows)
        copies = max(1, min(MOST_DRAWS, MOST_CELLS // rows.x.numel()))
        x, seen = rows.x.repeat(copies, 1, 1), rows.take(damaged)
        # Each fit has spurious modes of its own, which several fits average away.
        for share in x.chunk(self.mixtures):
            clean = self.model.mixture.fit(rows, self.noise, self.steps_of_mixture(rows))[damaged]
            for copy in share:
                clean = self.model.mixture.posterior(seen, self.noise, clean)
                copy[damaged] = clean
                self._snap_categories(copy, rows)
        drawn = super().prepare(Batch.exact(x.flatten(0, 1))).x
        weight = None if rows.weight is None else rows.weight.repeat(copies)
        return Evidence(drawn, rows.risk.repeat(copies, 1), (), weight)

    def prepare_phases(self, rows: Batch, held_out: int) -> tuple[Batch, Batch]:
        """The mixtures are fitted once, to all the rows."""
        copies = self.prepare(rows)
        return copies.take(torch.arange(copies.rows) % rows.rows < rows.rows - held_out), copies

    def default_steps(self, rows: int) -> int:
        """A narrow table is learnt sooner, and then memorised."""
        return min(super().default_steps(rows), max(2000, rows * self.layout.cells // 5))

    def loss(self, batch: Batch) -> Tensor:
        risk = self._pretended_risk(batch)
        given = risk.isfinite().any(dim=1, keepdim=True)
        centre = torch.where(given, LOG_SIGMA_MEAN_GIVEN, LOG_SIGMA_MEAN)
        sigma = (centre + LOG_SIGMA_STD * torch.randn_like(centre)).exp()
        levels = (sigma**-2 + risk**-2).rsqrt()
        error = (
            self.model.denoise(batch.x + levels * torch.randn_like(levels), levels, sigma) - batch.x
        )
        return (self.weights(batch, sigma) * (1 + sigma**-2) * error**2).mean()

    def weigh_cells(self, rows: Batch) -> None:
        risk = rows.risk[torch.randperm(rows.rows)[:4000]]
        for mean, sigma in zip(self.mean_trust, self.sigmas, strict=True):
            mean.copy_(self.trust(risk, sigma).mean(dim=0).clamp(min=LEAST_MEAN_TRUST))

    def weights(self, batch: Batch, sigma: Tensor) -> Tensor:
        """Each cell's trust, over the mean of its column at that noise level."""
        mean = self.mean_trust[torch.bucketize(sigma[:, 0], self.sigmas[:-1])]
        weight = self.trust(batch.risk, sigma) / mean
        if batch.weight is not None:
            weight = weight * (batch.weight / batch.weight.mean())[:, None]
        return weight

    def trust(self, risk: Tensor, sigma: Tensor) -> Tensor:
        """Below a cell's risk, its draw shows the mixture's opinion and not a measurement."""
        measured = sigma**2 / (sigma**2 + risk.clamp(max=1) ** 2)
        guessed = self.guess_weight
        return torch.where(risk.isinf(), guessed * measured, measured + guessed * (1 - measured))

    def _pretended_risk(self, batch: Batch) -> Tensor:
        """Give some rows evidence to practise on: exact, noisy or absent, in random shares."""
        practises, seen_share, exact_share, cut = torch.rand_like(batch.x[:, :1].expand(4, -1, 1))
        cut = 3 * cut  # below 1 in a third of the rows
        chance = torch.rand_like(batch.x)
        for start, stop in self.layout.categories:
            chance[:, start:stop] = chance[:, start, None]
        seen_share = (1.25 * seen_share).clamp(max=1)
        seen = (practises < self.evidence_share) & ~batch.gaps
        if len(self.layout.shape) == 2:  # Those series practise forecasting.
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

    def _snap_categories(self, x: Tensor, rows: Batch) -> None:
        """A Gaussian draw falls between a category's codes, so move it to the nearest."""
        for start, stop in self.layout.categories:
            gaps = rows.gaps[:, start]
            if gaps.any() and not gaps.all():
                codes = rows.x[~gaps, start:stop].unique(dim=0)
                x[gaps, start:stop] = codes[torch.cdist(x[gaps, start:stop], codes).argmin(dim=1)]
