"""How `posterior` trains on a table. docs/posterior.md derives it."""

import math
from collections.abc import Callable
from itertools import product
from typing import Any

import torch
from torch import Tensor

from riskdiff.diffusion.samplers import Exponential
from riskdiff.inference.measurements import RESOLUTION
from riskdiff.methods.bootstrap import MEMBER_SHARE, replicates
from riskdiff.methods.masked import BATCH, MaskedFit
from riskdiff.methods.plateau import Plateau
from riskdiff.methods.posterior import (
    LOG_SIGMA_MEAN,
    LOG_SIGMA_STD,
    MOST_DRAWS,
    Posterior,
)
from riskdiff.models import Cascade, GenerativeModel
from riskdiff.models.continuous import GROUPS, SELDOM_EXACT
from riskdiff.models.vocabulary import UNKNOWN
from riskdiff.observation import Batch
from riskdiff.observation.kinds import censored, correlated
from riskdiff.progress import tracked
from riskdiff.seeds import seeded

MOST_COPIED_ROWS, COPYING_WORK = 100_000, 4e7
"""Bounds on the rows of all the copies, and on those times the mixture's cells × factors."""
DISCRETE_STEPS = 3500
DISCRETE_WORK = 2e6
"""The most steps × tokens, which bounds the time that a wide table takes."""
LOOSE = 0.4
"""A measurement is loosely tied if the other columns tell less about it than so many nats."""
MANY_ATOMS = 0.05
STEPS_PER_ROW = 1.2
"""With more, the continuous stage would begin to memorise its rows."""
LARGE, LONGEST = 25_000, 10
WATCHED = 8192
NARROW, WIDE = 40, 256
"""With more measurements, conditioning the Gaussian is costly and so is practised less, or not."""


class CascadePosterior(Posterior):
    """The discrete stage and the mixture learn from the evidence, and complete the rows.

    The continuous stage then learns from the completed rows.
    """

    model: Cascade  # type: ignore[assignment]
    few_cells = 8
    held_out: Batch | None = None
    """Completed rows that the continuous stage does not learn from at first."""

    def make_model(self, inputs: int = 3, outputs: int = 1, **arguments: Any) -> GenerativeModel:
        arguments |= self.mixture_sizes
        return Cascade(**arguments, width=self.discrete_width)

    def default_steps(self, rows: int) -> int:
        stage = self.model.continuous
        if stage is None:
            return 0
        smooth = sum(bool(column.edges and not column.points) for column in self.layout.tokens)
        needed = max(1000 + 400 * len(stage.measured), 1200 * smooth)
        most = min(stage.backbone.steps, needed) * self._growth(rows)
        return round(min(most, max(500, STEPS_PER_ROW * rows)))

    def prepare(self, rows: Batch) -> Batch:
        """Return copies of the rows, each with fresh draws in place of its damaged cells."""
        model, stage = self.model, self.model.continuous
        if model.discrete:
            tokens, columns = model.vocabulary.size, self.layout.tokens
            share = sum(bool(column.points) for column in columns) / len(columns)
            steps = self._limited(
                min(DISCRETE_STEPS * max(share, 0.25) ** 0.5, DISCRETE_WORK / tokens)
                * self._growth(rows.rows)
            )
            fit = MaskedFit(model.discrete, rows, self.noise)
            steps = self._afford(fit, steps, 0.7 * max(share, 0.3) if stage else 0.8)
            self.facts["discrete_steps"] = fit.run(steps, self.training_device)
            model.binned.copy_(self._binned(rows))
        copies = self._complete(rows)
        if stage:
            self.weigh_cells(rows)
            some = copies.take(torch.randperm(copies.rows)[:200_000])
            weights = torch.ones(some.rows) if some.weight is None else some.weight
            stage.fit(some.x, weights, some.risk < RESOLUTION, min(rows.rows, some.rows))
        if model.gap_model:
            self._fit_gaps(copies.take(slice(rows.rows)))
        self._fit_members(rows, copies.x[: rows.rows])
        self.prepared = True
        return copies

    def prepare_phases(self, rows: Batch, held_out: int) -> tuple[Batch, Batch]:
        first, copies = super().prepare_phases(rows, held_out)
        unseen = (torch.arange(copies.rows) % rows.rows >= rows.rows - held_out).nonzero()[:, 0]
        self.held_out = copies.take(unseen[torch.randint(len(unseen), (WATCHED,))])
        return first, copies

    def configure_callbacks(self) -> list[Any]:
        callbacks: list[Any] = super().configure_callbacks()
        if callbacks and self.held_out is not None and not self.step_limit:
            callbacks.append(Plateau(self._watched_loss, callbacks[0]))
        return callbacks

    def loss(self, batch: Batch) -> Tensor:
        return self._denoising_loss(batch, self.weights)

    def validation_loss(self, rows: Batch) -> Tensor:
        """The sum of the two stages' losses. The model itself completes the rows for the second."""
        model, loss = self.model, rows.x.new_zeros(())
        if model.discrete:
            chosen = torch.arange(rows.rows, device=rows.x.device)
            loss = loss + MaskedFit(model.discrete, rows, self.noise).held_out_loss(
                model.discrete, chosen
            )
        if model.continuous:
            complete = rows.with_cells(model.draw_given(Exponential(12), rows, None), rows.risk)
            loss = loss + self._denoising_loss(
                complete.repeat(8), lambda b, sigma: self.trust(b.risk, sigma)
            )
        return loss

    def _denoising_loss(self, batch: Batch, weigh: Callable[[Batch, Tensor], Tensor]) -> Tensor:
        stage = self.model.continuous
        assert stage is not None
        groups = min(batch.rows, GROUPS if len(stage.measured) <= NARROW else 2)
        batch = batch.take(slice(batch.rows - batch.rows % groups))
        z, at_atom = stage.encode(batch.x), stage.at_atom(batch.x)
        clean = z[:, stage.measured]
        practises, share = torch.rand_like(clean[:groups, :1].expand(2, -1, 1))
        given = (practises < self.evidence_share) & (torch.rand_like(clean[:groups]) < share)
        context = stage.context(z, at_atom, given if len(stage.measured) <= WIDE else None)
        sigma = (LOG_SIGMA_MEAN + LOG_SIGMA_STD * torch.randn_like(z[:, :1])).exp()
        denoised, spread = stage(clean + sigma * torch.randn_like(clean), sigma, context)
        weight = weigh(batch, sigma)[:, stage.measured] * (context.role == 0)
        return (weight * ((denoised - clean) / spread) ** 2).mean()

    @torch.no_grad()
    def _watched_loss(self) -> float:
        assert self.held_out is not None
        with seeded("plateau"):
            return sum(
                self.loss(part.to(self.device)).item() for part in self.held_out.chunks(1024)
            )

    def _growth(self, rows: int) -> float:
        """A larger table has finer structure to learn. A budget takes the place of this guess."""
        return (LONGEST if self.budget else 1) * max(1.0, math.sqrt(rows / LARGE))

    def _afford(self, fit: MaskedFit, steps: int, share: float) -> int:
        def trial() -> None:
            fit.loss(fit.model, torch.randint(fit.rows.rows, (BATCH,))).backward()

        fit.model.requires_grad_(True)
        return self.budget.afford(steps, trial, share)

    def _limited(self, default: float) -> int:
        """A run that is cut short by `trainer.max_steps` is as short in its other parts."""
        return self.discrete_steps or int(min(default, self.step_limit or default))

    @torch.no_grad()
    def _binned(self, rows: Batch) -> Tensor:
        """Bins suit a measurement that is often an atom, or often exact and loosely tied."""
        discrete, vocabulary = self.model.discrete, self.model.vocabulary
        assert discrete is not None
        some = rows.take(torch.randperm(rows.rows)[: 4 * BATCH])
        known = vocabulary.identify(some)
        likelihood, exact = vocabulary.likelihood(some, known, self.noise), known != UNKNOWN
        posterior = discrete.prediction(likelihood, exact & vocabulary.is_bin[known])
        gain = (posterior.T.gather(1, known.clamp(min=0)) / discrete.marginal[known]).log()
        loose = (gain * exact).sum(dim=0) < LOOSE * exact.sum(dim=0)
        atoms = vocabulary.column_sum((discrete.marginal * ~vocabulary.is_bin)[:, None])[:, 0]
        scaled = torch.tensor([column.scaled_by is not None for column in self.layout.tokens])
        loose &= exact.float().mean(dim=0) >= SELDOM_EXACT
        # Only the mixture continues a column past its limits, and knows correlated errors.
        past, shared = (
            marks(rows).any(dim=0)[vocabulary.first_cells] for marks in (censored, correlated)
        )
        return ((atoms > MANY_ATOMS) | scaled | loose & ~past) & ~shared

    def _complete(self, rows: Batch) -> Batch:
        """The copies keep the rows' risks, by which the loss knows a draw from a measurement."""
        model, damaged, needed = self.model, rows.risk.any(dim=1), self._needs_mixture()
        steps = self._mixture_steps(rows, needed)
        most = min(MOST_COPIED_ROWS, int(COPYING_WORK / model.mixture.axes.numel())) // rows.rows
        most = min(most, MOST_DRAWS if needed else 2, steps // 20)
        copies = rows.repeat(max(1, most) if damaged.any() else 1)
        parts = damaged.nonzero()[:, 0].split(4096) if damaged.any() else ()
        # Each fit has spurious modes of its own, which several fits average away.
        for share in copies.x.view(-1, *rows.x.shape).chunk(self.mixtures if needed else 1):
            clean = model.mixture.fit(rows, self.noise, steps)
            for x, at in tracked([*product(share, parts)], "Completing the rows"):
                part = model.draw_discrete(rows.take(at), gaps_too=True)
                if part.risk.any():
                    start = part.x.where(part.risk == 0, clean[at])
                    clean[at] = model.mixture.posterior(part, self.noise, start)
                x[at] = part.x.where(part.risk == 0, clean[at])
        return copies

    def _mixture_steps(self, rows: Batch, needed: bool) -> int:
        steps, some = (
            self.steps_of_mixture(rows) // (1 if needed else 4) + 1,
            rows.take(slice(BATCH)),
        )
        return self.budget.afford(
            steps, lambda: self.model.mixture.fit(some, self.noise, 1), 0.4 / self.mixtures
        )

    def _fit_members(self, rows: Batch, complete: Tensor) -> None:
        """Each goes on from the model, under bootstrap weights, for a share of its steps."""
        del self.model.members[:]
        for replicate in tracked([*replicates(rows, self.ensemble)], "Ensemble", "fit"):
            self.model.members.append(member := self.model.new_member())
            if member.discrete:
                fit = MaskedFit(member.discrete, replicate, self.noise)
                fit.adapt(complete, math.ceil(MEMBER_SHARE * self.facts["discrete_steps"]))
            if self._needs_mixture():
                steps = math.ceil(MEMBER_SHARE * self.steps_of_mixture(rows))
                member.mixture.refit(replicate, self.noise, steps, complete)

    def _needs_mixture(self) -> bool:
        """Unless it has measurements to draw, the mixture serves only checks and likelihoods."""
        columns = zip(self.layout.tokens, self.model.binned, strict=True)
        return any(column.edges and not binned for column, binned in columns)

    def _fit_gaps(self, copies: Batch) -> None:
        """Learn which cells are gaps, given the complete row."""
        model = self.model
        assert model.gap_model is not None
        flags = 2.0 * copies.gaps[:, model.vocabulary.first_cells[model.gappy]] - 1
        targets = torch.arange(len(self.layout.tokens) + flags.shape[1]) >= len(self.layout.tokens)
        rows = Batch.exact(torch.cat([copies.x, flags], dim=1))
        fit = MaskedFit(model.gap_model, rows, self.noise, targets)
        fit.run(self._afford(fit, self._limited(600), 0.15), self.training_device)
