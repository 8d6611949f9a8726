"""An M step for the measurements: a Gaussian copula, and a diffusion for all that it misses."""

from collections.abc import Callable
from functools import cached_property

import torch
from torch import Tensor

from riskdiff.diffusion.samplers import Exponential
from riskdiff.methods.stage import Group
from riskdiff.methods.stages.denoising_stage import (
    FITTED_ROWS,
    LOG_SIGMA_MEAN,
    LOG_SIGMA_STD,
    DenoisingStage,
)
from riskdiff.methods.stages.discrete_stage import LARGE, growth
from riskdiff.methods.stages.draws import Draws
from riskdiff.methods.stages.trust import SIGMAS, BalancedTrust, favour, level_of
from riskdiff.models import Cascade
from riskdiff.models.continuous import GROUPS, ContinuousModel
from riskdiff.observation import Batch
from riskdiff.observation.kinds import cut_of

STEPS_PER_ROW = 1.2
"""With more, the network would begin to memorise its rows."""
NARROW, WIDE = 40, 256
"""With more measurements, conditioning the Gaussian is costly and so is practised less, or not."""
TESTED_ROWS, NEIGHBOURING_ROWS = 30_000, 2000
SIGNIFICANT = 2.5
"""Standard errors of a detector's AUC."""
BLUR = 1 / 3
"""Of a cell's risk. The detector sees no finer detail, which would be the mixture's invention."""


# Its eigendecomposition waits for the GPU, which a CUDA graph cannot hold, and Inductor lets it in.
_context = torch.compiler.disable(ContinuousModel.context)


class ContinuousStage(DenoisingStage):
    def __init__(
        self, draws: Draws, model: Cascade, guess_weight: float, evidence_share: float
    ) -> None:
        super().__init__(draws, guess_weight, evidence_share)
        assert model.continuous is not None
        self.model, self.continuous = model, model.continuous

    def groups(self) -> list[Group]:
        return [(self.continuous.parameters(), 1)]

    def default_steps(self, rows: int) -> int:
        smooth = sum(bool(c.edges and not c.points) for c in self.model.layout.tokens)
        needed = max(1000 + 150 * len(self.continuous.measured), 1200 * smooth)
        most = min(self.continuous.backbone.steps, needed) * growth(rows)
        return round(min(most, max(500, STEPS_PER_ROW * rows)))

    def prepare(self, rows: Batch) -> None:
        """No row is seen more often than those of a small table. A cut's lost rows have no risk."""
        spare = 0 if cut_of(rows) or not rows.risk.any() else max(0, rows.rows - LARGE)
        self.most_favour = STEPS_PER_ROW * spare / self.default_steps(rows.rows)
        vars(self).pop("_cumulative_favour", None)

    def begin(self, steps: int) -> int:
        """The rank map has its shape from all the draws, and its fine grain from exact cells."""
        super().begin(steps)
        rows, continuous = self.draws.some(FITTED_ROWS), self.continuous
        assert rows.weight is not None
        weights = rows.weight[:, None].repeat(1, rows.x.shape[1])
        continuous.fit_ranks(rows.x, weights, self.draws.rows.rows)
        if rows.risk.any():
            measured, finest = (
                self.diffused(rows),
                torch.full_like(weights[:, :1], SIGMAS[0].item()),
            )
            weights[:, continuous.measured] = BalancedTrust(measured, self.guess_weight)(
                measured, finest
            )
            continuous.fit_ranks(rows.x, weights, self.draws.rows.rows)
        continuous.fit_gaussian(rows.x, rows.weight)
        self._misses = self._copula_misses(rows.take(slice(min(TESTED_ROWS, self.draws.rows.rows))))
        if self._misses:
            distinct = slice(min(NEIGHBOURING_ROWS, self.draws.rows.rows))
            continuous.straighten(rows.x[distinct], rows.weight[distinct])
            continuous.fit_gaussian(rows.x, rows.weight)
        continuous.is_corrected.fill_(True)
        return steps

    def is_needed(self) -> bool:
        self.continuous.is_corrected.fill_(self._misses)
        return self._misses

    def loss(self, batch: Batch) -> Tensor:
        sigma = _noise_levels(batch)
        if self.most_favour and batch.index is not None:
            batch = self._favoured(sigma)
        return self._denoising_loss(self.draws.of(self.draws.with_lost(batch)), sigma, self.weights)

    @torch.compiler.disable
    def _favoured(self, sigma: Tensor) -> Batch:
        """Draw a training row for each noise level."""
        level, rows = level_of(sigma[:, 0], SIGMAS.to(sigma)), self.draws.rows
        place = (level + torch.rand_like(level, dtype=torch.float64)) * rows.rows
        return rows.take(torch.searchsorted(self._cumulative_favour, place) % rows.rows)

    @cached_property
    def _cumulative_favour(self) -> Tensor:
        risk = self.draws.rows.risk[:, self.continuous.measured]
        return favour(risk, self.guess_weight, self.most_favour).flatten().double().cumsum(dim=0)

    def held_out_loss(self, rows: Batch) -> Tensor | float:
        """The model itself completes the rows. A Gaussian's loss on its own rows is 1."""
        if not self.continuous.is_fitted:
            return 1.0
        completed = Batch(self.model.draw_given(Exponential(12), rows, None), rows.risk)
        completed = completed.repeat(8)
        return self._denoising_loss(completed, _noise_levels(completed), self.trust)

    def _denoising_loss(
        self, batch: Batch, sigma: Tensor, weigh: Callable[[Batch, Tensor], Tensor]
    ) -> Tensor:
        continuous, measured = self.continuous, self.continuous.measured
        groups = min(batch.rows, GROUPS if len(measured) <= NARROW else 2)
        kept = slice(batch.rows - batch.rows % groups)
        batch, sigma = batch.take(kept), sigma[kept]
        z, at_atom = continuous.encode(batch.x), continuous.at_atom(batch.x)
        clean = z[:, measured]
        practises, share = torch.rand_like(clean[:groups, :1].expand(2, -1, 1))
        given = (practises < self.evidence_share) & (torch.rand_like(clean[:groups]) < share)
        context = _context(continuous, z, at_atom, given if len(measured) <= WIDE else None)
        denoised, spread = continuous(clean + sigma * torch.randn_like(clean), sigma, context)
        weight = weigh(batch.with_cells(clean, batch.risk[:, measured]), sigma)
        return (weight * (context.role == 0) * ((denoised - clean) / spread) ** 2).mean()

    def diffused(self, rows: Batch) -> Batch:
        cells = self.continuous.measured
        return rows.with_cells(self.continuous.encode(rows.x)[:, cells], rows.risk[:, cells])

    def _copula_misses(self, rows: Batch) -> bool:
        """Whether boosted trees tell held-out completed rows from the copula's draws."""
        from sklearn.ensemble import HistGradientBoostingClassifier
        from sklearn.metrics import roc_auc_score

        continuous, half = self.continuous, rows.rows // 2
        if half < 10:
            return False
        real, at_atom = continuous.encode(rows.x), continuous.at_atom(rows.x)
        context = continuous.context(real, at_atom)
        mean = context.cells[:, continuous.measured]
        drawn = context.gaussian(mean, torch.randn_like(mean)).where(~at_atom, mean)
        blur = BLUR * rows.risk[:, continuous.measured].clamp(max=1) * ~at_atom
        both = [m + blur * torch.randn_like(m) for m in (real[:, continuous.measured], drawn)]
        # Trees are slow to see a slanted relation, so they also get the Gaussian's own axes.
        views = torch.stack(
            [
                torch.cat(
                    [real.index_copy(1, continuous.measured, m), (m - mean) @ continuous.axes], 1
                )
                for m in both
            ],
            dim=1,
        )[: 2 * half]
        assert rows.weight is not None
        weights = (rows.weight[: 2 * half] / rows.weight.mean()).repeat_interleave(2)
        x, weight = views.reshape(2, 2 * half, -1).cpu().numpy(), weights.view(2, -1).cpu().numpy()
        label, auc = [1, 0] * half, 0.0
        for learn, test in ((0, 1), (1, 0)):
            trees = HistGradientBoostingClassifier(
                max_iter=40,
                max_leaf_nodes=12,
                learning_rate=0.2,
                early_stopping=False,
                random_state=0,
            ).fit(x[learn], label, None if weights.std() == 0 else weight[learn])
            scores = trees.decision_function(x[test])
            auc += roc_auc_score(label, scores, sample_weight=weight[test]) / 2
        # Under chance the two folds' AUCs nearly agree, so their mean varies as much as one.
        return bool(auc - 0.5 > SIGNIFICANT * (weights.square().mean() / (6 * half)) ** 0.5)


def _noise_levels(rows: Batch) -> Tensor:
    return (LOG_SIGMA_MEAN + LOG_SIGMA_STD * torch.randn_like(rows.x[:, :1])).exp()
