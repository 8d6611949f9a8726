"""How `posterior` trains on a table. docs/posterior.md derives it."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from riskdiff.diffusion.samplers import Multistep
from riskdiff.methods.bootstrap import MEMBER_SHARE, replicates
from riskdiff.methods.masked import BATCH, MaskedFit
from riskdiff.methods.posterior import (
    LOG_SIGMA_MEAN,
    LOG_SIGMA_STD,
    MOST_CELLS,
    MOST_DRAWS,
    Posterior,
)
from riskdiff.models import Cascade, GenerativeModel
from riskdiff.models.vocabulary import UNKNOWN
from riskdiff.observation import Batch
from riskdiff.observation.kinds import censored, correlated
from riskdiff.progress import tracked

MOST_COPIED_ROWS = 100_000
DISCRETE_STEPS = 3500
DISCRETE_WORK = 2e6
"""The most steps × tokens, which bounds the time that a wide table takes."""
LOOSE = 0.4
"""A measurement is loosely tied if the other columns tell less about it than so many nats."""
ENOUGH_EXACT = 0.25


class CascadePosterior(Posterior):
    """The discrete stage and the mixture learn from the evidence, and complete the rows.

    The continuous stage then learns from the completed rows.
    """

    model: Cascade  # type: ignore[assignment]

    def make_model(self, inputs: int = 3, outputs: int = 1, **arguments: Any) -> GenerativeModel:
        arguments |= self.mixture_sizes
        return Cascade(**arguments, width=self.discrete_width)

    def default_steps(self, rows: int) -> int:
        stage = self.model.continuous
        if stage is None:
            return 0
        most = min(stage.backbone.steps, 1000 + 700 * len(stage.measured))
        return min(most, max(500, 2 * rows))

    def prepare(self, rows: Batch) -> Batch:
        """Return copies of the rows, each with fresh draws in place of its damaged cells."""
        model, stage = self.model, self.model.continuous
        if model.discrete:
            tokens, columns = model.vocabulary.size, self.layout.tokens
            share = sum(bool(column.points) for column in columns) / len(columns)
            steps = self._limited(
                min(DISCRETE_STEPS * max(share, 0.25) ** 0.5, DISCRETE_WORK / tokens)
            )
            fit = MaskedFit(model.discrete, rows, self.noise)
            self.facts["discrete_steps"] = fit.run(steps, self.training_device)
            model.binned.copy_(self._binned(rows))
        copies = self._complete(rows)
        if stage:
            self.weigh_cells(rows)
            some = copies.take(torch.randperm(copies.rows)[:200_000])
            weights = torch.ones(some.rows) if some.weight is None else some.weight
            stage.fit(some.x, weights, some.risk == 0, min(rows.rows, some.rows))
        if model.gap_model:
            self._fit_gaps(copies.take(slice(rows.rows)))
        self._fit_members(rows, copies.x[: rows.rows])
        self.prepared = True
        return copies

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
            complete = rows.with_cells(model.draw_given(Multistep(8), rows, None), rows.risk)
            loss = loss + self._denoising_loss(
                complete.repeat(8), lambda b, sigma: self.trust(b.risk, sigma)
            )
        return loss

    def _denoising_loss(self, batch: Batch, weigh: Callable[[Batch, Tensor], Tensor]) -> Tensor:
        stage = self.model.continuous
        assert stage is not None
        z, at_atom = stage.encode(batch.x), stage.at_atom(batch.x)
        clean = z[:, stage.measured]
        practises, share = torch.rand_like(clean[:, :1].expand(2, -1, 1))
        given = (practises < self.evidence_share) & (torch.rand_like(clean) < share)
        context = stage.context(z, at_atom, given)
        sigma = (LOG_SIGMA_MEAN + 0.4 + LOG_SIGMA_STD * torch.randn_like(share)).exp()
        denoised, spread = stage(clean + sigma * torch.randn_like(clean), sigma, context)
        weight = weigh(batch, sigma)[:, stage.measured] * (context.role == 0)
        return (weight * ((denoised - clean) / spread) ** 2).mean()

    def _limited(self, default: float) -> int:
        """A run that is cut short by `trainer.max_steps` is as short in its other parts."""
        return self.discrete_steps or int(min(default, self.step_limit or default))

    @torch.no_grad()
    def _binned(self, rows: Batch) -> Tensor:
        """Bins suit a measurement with atoms, or one that is often exact and loosely tied."""
        discrete, vocabulary = self.model.discrete, self.model.vocabulary
        assert discrete is not None
        some = rows.take(torch.randperm(rows.rows)[: 4 * BATCH])
        known = vocabulary.identify(some)
        likelihood, exact = vocabulary.likelihood(some, known, self.noise), known != UNKNOWN
        posterior = discrete.prediction(likelihood, exact & vocabulary.is_bin[known])
        gain = (posterior.T.gather(1, known.clamp(min=0)) / discrete.marginal[known]).log()
        loose = (gain * exact).sum(dim=0) < LOOSE * exact.sum(dim=0)
        irregular = [bool(c.points) or c.scaled_by is not None for c in self.layout.tokens]
        loose &= exact.float().mean(dim=0) >= ENOUGH_EXACT
        # Only the mixture continues a column past its limits, and knows correlated errors.
        past, shared = (
            marks(rows).any(dim=0)[vocabulary.first_cells] for marks in (censored, correlated)
        )
        return (torch.tensor(irregular) | loose & ~past) & ~shared

    def _complete(self, rows: Batch) -> Batch:
        """The copies keep the rows' risks, by which the loss knows a draw from a measurement."""
        model, damaged, needed = self.model, rows.risk.any(dim=1), self._needs_mixture()
        steps = self.steps_of_mixture(rows) // (1 if needed else 4) + 1
        start = model.mixture.fit(rows, self.noise, steps)
        count = min(MOST_DRAWS, MOST_CELLS // rows.x.numel(), MOST_COPIED_ROWS // rows.rows)
        copies = rows.repeat(
            max(1, count)
            if damaged.any() and needed
            else max(1, min(2, count))
            if damaged.any()
            else 1
        )
        parts = damaged.nonzero()[:, 0].split(4096) if damaged.any() else ()
        work = [(x, at) for x in copies.x.view(-1, *rows.x.shape) for at in parts]
        for x, at in tracked(work, "Completing the rows"):
            part = model.draw_discrete(rows.take(at), gaps_too=True)
            if part.risk.any():
                start[at] = model.mixture.posterior(
                    part, self.noise, part.x.where(part.risk == 0, start[at])
                )
            x[at] = part.x.where(part.risk == 0, start[at])
        return copies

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
        MaskedFit(model.gap_model, rows, self.noise, targets).run(
            self._limited(600), self.training_device
        )
